<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="cargo-agent-test" tests="5" skipped="0" failures="2" errors="0" time="0.454">
    <testsuite name="sample::capability" tests="2" skipped="0" errors="0" failures="1">
        <testcase name="rows.1" classname="sample::capability" time="0.017" file="tests/ai/suites/capability/rows.test.toml" line="1">
            <properties>
                <property name="mode" value="direct"/>
            </properties>
        </testcase>
        <testcase name="rows.2" classname="sample::capability" time="0.009" file="tests/ai/suites/capability/rows.test.toml" line="1">
            <properties>
                <property name="mode" value="direct"/>
            </properties>
            <failure message="assertion `output_equals.1` failed: expected &quot;one&quot;, got &quot;two&quot;" type="assertion_failed">error: assertion `output_equals.1` failed
 --&gt; tests/ai/suites/capability/rows.test.toml:3:15
  |
3 | assertions = [{ type = &quot;output_equals&quot;, value = &quot;one&quot; }]
  |               ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  expected: &quot;one&quot;
    actual: &quot;two&quot;
last steps: call     echo {&quot;value&quot;:&quot;two&quot;}
            result   echo: ok two
  evidence: tests/report/capability/rows.2/2026-12-31_10-40-53
  work dir: /tmp/agent-test-1YWZeK8x
</failure>
        </testcase>
    </testsuite>
    <testsuite name="sample::scenario" tests="2" skipped="0" errors="0" failures="1">
        <testcase name="gated.ruled" classname="sample::scenario" time="0.047" file="tests/ai/suites/scenario/gated.test.toml" line="11">
            <properties>
                <property name="mode" value="scripted"/>
            </properties>
        </testcase>
        <testcase name="gated.wrong" classname="sample::scenario" time="0.057" file="tests/ai/suites/scenario/gated.test.toml" line="16">
            <properties>
                <property name="mode" value="scripted"/>
            </properties>
            <failure message="assertion `file_absent.1` failed: expected &quot;a.txt does not exist&quot;, got &quot;a.txt exists&quot;" type="assertion_failed">error: assertion `file_absent.1` failed
  --&gt; tests/ai/suites/scenario/gated.test.toml:17:15
   |
17 | assertions = [{ type = &quot;file_absent&quot;, path = &quot;a.txt&quot; }, { type = &quot;request_contains&quot;, value = &quot;Tidy&quot; }]
   |               ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  expected: &quot;a.txt does not exist&quot;
    actual: &quot;a.txt exists&quot;
last steps: file     created b.txt
            call     erase {&quot;path&quot;:&quot;a.txt&quot;}
            decision deny erase: the policy is deny-high
            result   erase: approval_denied the call was not approved: the policy is deny-high
            model    I could not erase it.
            agent    I could not erase it.
  evidence: tests/report/scenario/gated.wrong/2026-12-31_10-40-53
  work dir: /tmp/agent-test-1YWZkGu1
</failure>
        </testcase>
    </testsuite>
    <testsuite name="sample::human-live" tests="1" skipped="0" errors="0" failures="0">
        <testcase name="recorded" classname="sample::human-live" time="0.438" file="tests/ai/suites/human-live/recorded.live.test.toml" line="2">
            <properties>
                <property name="mode" value="live"/>
            </properties>
        </testcase>
    </testsuite>
</testsuites>
