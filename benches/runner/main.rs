//! `cargo bench [-- NAME...]` measures the release binary, with all its reports written.
//!
//! `BENCH_ENDPOINT` and `BENCH_SLOW_ENDPOINT` replace the built-in instant and 200 ms endpoints, so
//! that other runners can be measured against the same one. `BENCH_RUNNER` names another binary to measure.

mod endpoint;
mod latency;
mod package;

use std::time::Duration;

use package::{Package, Usage};

const CAPABILITY: &str = "steps = [{ call = 'echo', args.value = 'hi', assertions = [{ type = 'output_equals', value = 'hi' }] }]\n";
const LIVE: &str = "agent = { tools = ['echo'] }\nmocks.tools.echo.response = 'hi'\nobjective = 'Call the tool.'\nassertions = [{ type = 'tool_called', value = 'echo' }, { type = 'responds' }]\n";

fn main() {
    let args: Vec<_> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    match args.first().map(String::as_str) {
        Some(package::MEASURE) => return package::measure(&args[1..]),
        Some(latency::CLIENT) => return latency::client(&args[1], &args[2]),
        _ => {}
    }
    let endpoint = |variable, delay| {
        std::env::var(variable).unwrap_or_else(|_| endpoint::start(Duration::from_millis(delay)))
    };
    let (instant, slow) = (endpoint("BENCH_ENDPOINT", 0), endpoint("BENCH_SLOW_ENDPOINT", 200));
    let files = |count| Package::with_harness().files("capability", CAPABILITY, count);
    let group = |count| Package::with_harness().group(CAPABILITY, count);
    let workloads: [(&str, &dyn Fn() -> Usage); 14] = [
        ("harness-1000", &|| files(1000).run(&[])),
        ("mcp-reused-1000", &|| {
            Package::with_reused_server().files("capability", CAPABILITY, 1000).run(&[])
        }),
        ("nextest-1000", &|| Package::with_empty_tests(1000).run_nextest()),
        ("live-1000", &|| {
            Package::with_harness()
                .live(&instant)
                .files("human-live", LIVE, 1000)
                .run(&["-j", "16"])
        }),
        ("live-200-slow", &|| {
            Package::with_harness().live(&slow).files("human-live", LIVE, 200).run(&["-j", "16"])
        }),
        ("one-case", &|| {
            Package::with_harness_target().files("capability", CAPABILITY, 1).run(&[])
        }),
        ("nextest-1", &|| Package::with_empty_tests(1).run_nextest()),
        ("files-10000", &|| files(10_000).run(&[])),
        ("group-1000", &|| group(1000).run(&[])),
        ("group-10000", &|| group(10_000).run(&[])),
        ("steps-20", &|| steps(20)),
        ("steps-200", &|| steps(200)),
        ("fixture-10mb", &|| fixture(10)),
        ("fixture-100mb", &|| fixture(100)),
    ];
    let is_wanted = |name: &str| args.is_empty() || args.iter().any(|arg| arg == name);
    println!(
        "{:<18}{:>9}{:>9}{:>10}{:>14}",
        "workload", "wall s", "CPU s", "RSS MiB", "evidence KiB"
    );
    for (name, workload) in workloads.iter().filter(|(name, _)| is_wanted(name)) {
        let Usage { wall, cpu, rss_mib, evidence_kib } = workload();
        println!("{name:<18}{wall:>9.3}{cpu:>9.2}{rss_mib:>10.0}{evidence_kib:>14}");
    }
    if is_wanted("first-byte") {
        println!("first-byte: the gateway adds {:.2} ms", latency::first_byte_added());
    }
    if is_wanted("watch") {
        println!("watch: {:.0} ms from a save to its result", latency::save_to_result(CAPABILITY));
    }
    if is_wanted("soak") && !args.is_empty() {
        package::soak(CAPABILITY);
    }
}

fn steps(count: usize) -> Usage {
    let script = format!(
        "[{{ tool_calls = [{{ name = 'count' }}], times = {} }}, {{ response = 'done' }}]",
        count - 1
    );
    let case = format!(
        "agent = 'builtin'\nobjective = 'x'\nmax_steps = {count}\nassertions = [{{ type = 'responds' }}]\nmocks.llm.responses = {script}"
    );
    Package::with_harness().files("scenario", &case, 1).run(&[])
}

fn fixture(megabytes: usize) -> Usage {
    let case = format!(
        "fixture_copies = [{{ from = 'big', to = 'big' }}]\nassertions = [{{ type = 'workspace_unchanged' }}]\n{CAPABILITY}"
    );
    let package = Package::with_harness().files("capability", &case, 1);
    (0..megabytes * 10).for_each(|n| {
        package.write(&format!("tests/ai/fixtures/big/{n}.txt"), &format!("{n:>99}\n").repeat(1000))
    });
    package.run(&[])
}
