<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="cargo-agent-test" tests="6" skipped="1" failures="0" errors="2" time="1.007">
    <testsuite name="sample::capability" tests="5" skipped="1" errors="2" failures="0">
        <testcase name="endings.flaky" classname="sample::capability" time="0.036" file="tests/ai/suites/capability/endings.test.toml" line="4">
            <properties>
                <property name="mode" value="direct"/>
            </properties>
            <flakyFailure message="assertion `step1.result_code` failed: expected &quot;ok&quot;, got &quot;failed&quot;" type="assertion_failed">error: assertion `step1.result_code` failed
 --&gt; tests/ai/suites/capability/endings.test.toml:6:19
  |
6 | steps = [{ call = &quot;misbehave&quot;, args.how = &quot;flaky&quot; }]
  |                   ^^^^^^^^^^^
  expected: &quot;ok&quot;
    actual: &quot;failed&quot;
      note: the step does not assert this result code: not this time
error: assertion `no_error.1` failed
 --&gt; tests/ai/suites/capability/endings.test.toml:1:15
  |
1 | assertions = [{ type = &quot;no_error&quot; }]
  |               ^^^^^^^^^^^^^^^^^^^^^
  expected: &quot;no failure&quot;
    actual: &quot;not this time&quot;
      note: the result code is `failed`
last steps: call     misbehave {&quot;how&quot;:&quot;flaky&quot;}
            decision approve misbehave: the policy is auto-approve
            result   misbehave: failed not this time
  evidence: tests/report/capability/endings.flaky/2026-12-25_17:19:37
  work dir: /tmp/agent-test-TY4gTPil
</flakyFailure>
        </testcase>
        <testcase name="endings.crashed" classname="sample::capability" time="0.022" file="tests/ai/suites/capability/endings.test.toml" line="9">
            <properties>
                <property name="mode" value="direct"/>
            </properties>
            <error message="the harness exited with code 0" type="runtime_exception">error: runtime_exception: the harness exited with code 0
  --&gt; tests/ai/suites/capability/endings.test.toml:10:19
   |
10 | steps = [{ call = &quot;misbehave&quot;, args.how = &quot;exit&quot; }]
   |                   ^^^^^^^^^^^
last steps: call     misbehave {&quot;how&quot;:&quot;exit&quot;}
            decision approve misbehave: the policy is auto-approve
            result   misbehave: failed the harness exited with code 0
  evidence: tests/report/capability/endings.crashed/2026-12-25_17:19:37
  work dir: /tmp/agent-test-01V87I5u
</error>
        </testcase>
        <testcase name="endings.no-fixture" classname="sample::capability" time="0.000" file="tests/ai/suites/capability/endings.test.toml" line="13">
            <properties>
                <property name="mode" value="direct"/>
            </properties>
            <error message="missing from tests/ai/fixtures: `absent.txt`" type="fixture_missing">error: fixture_missing: missing from tests/ai/fixtures: `absent.txt`
  --&gt; tests/ai/suites/capability/endings.test.toml:13:1
   |
13 | name = &quot;no-fixture&quot;
   | ^^^^
  evidence: tests/report/capability/endings.no-fixture/2026-12-25_17:19:37
</error>
        </testcase>
        <testcase name="endings.skipped" classname="sample::capability" time="0.000" file="tests/ai/suites/capability/endings.test.toml" line="18">
            <properties>
                <property name="mode" value="direct"/>
            </properties>
            <skipped message="not today" type="skipped"/>
        </testcase>
        <testcase name="steps" classname="sample::capability" time="0.091" file="tests/ai/suites/capability/steps.test.json" line="1">
            <properties>
                <property name="mode" value="direct"/>
            </properties>
        </testcase>
    </testsuite>
    <testsuite name="sample::scenario" tests="1" skipped="0" errors="0" failures="0">
        <testcase name="reported" classname="sample::scenario" time="1.753" file="tests/ai/suites/scenario/reported.test.toml" line="2">
            <properties>
                <property name="mode" value="scripted"/>
                <property name="trials" value="2 of 2 passed, needs 2; 95% interval 34-100%, pass^2 100%"/>
            </properties>
        </testcase>
    </testsuite>
</testsuites>
