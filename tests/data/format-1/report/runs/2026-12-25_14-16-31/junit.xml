<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="cargo-agent-test" tests="2" skipped="0" failures="1" errors="0" time="29.806">
    <testsuite name="sample::capability" tests="1" skipped="0" errors="0" failures="1">
        <testcase name="stored" classname="sample::capability" time="0.010" file="tests/ai/suites/capability/stored.test.toml" line="1">
            <properties>
                <property name="mode" value="direct"/>
            </properties>
            <failure message="assertion `file_contains.1` failed: expected &quot;stale&quot;, got &quot;fresh&quot;" type="assertion_failed">error: assertion `file_contains.1` failed
 --&gt; tests/ai/suites/capability/stored.test.toml:3:15
  |
3 | assertions = [{ type = &quot;file_contains&quot;, path = &quot;a.txt&quot;, value = &quot;stale&quot; }]
  |               ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  expected: &quot;stale&quot;
    actual: &quot;fresh&quot;
last steps: call     edit {&quot;path&quot;:&quot;a.txt&quot;,&quot;text&quot;:&quot;fresh&quot;}
            decision approve edit: the policy is auto-approve
            result   edit: ok done
            file     created a.txt
  evidence: tests/report/capability/stored/2026-12-25_14-16-31
  work dir: /tmp/agent-test-iUsBgK4W
</failure>
        </testcase>
    </testsuite>
    <testsuite name="sample::human-live" tests="1" skipped="0" errors="0" failures="0">
        <testcase name="recorded" classname="sample::human-live" time="29.795" file="tests/ai/suites/human-live/recorded.live.test.toml" line="2">
            <properties>
                <property name="mode" value="live"/>
            </properties>
        </testcase>
    </testsuite>
</testsuites>
