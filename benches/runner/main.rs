//! `cargo bench [-- NAME...]` measures the release binary, with all its reports written.
//!
//! `BENCH_ENDPOINT` and `BENCH_SLOW_ENDPOINT` replace the built-in instant and 200 ms endpoints, so
//! that other runners can be measured against the same one. `BENCH_RUNNER` names another binary to measure.

#[path = "../../tests/cli/support/bomb.rs"]
mod bomb;
mod build;
mod endpoint;
mod floor;
mod latency;
mod package;
mod proxy;
mod refusals;
mod soak;
mod sweep;
mod usage;

use std::time::Duration;

use package::Package;
use usage::Usage;

const CAPABILITY: &str = "steps = [{ call = 'echo', args.value = 'hi', assertions = [{ type = 'output_equals', value = 'hi' }] }]\n";
const LIVE: &str = "agent = { tools = ['echo'] }\nobjective = 'Call the tool.'\nassertions = [{ type = 'tool_called', value = 'echo' }, { type = 'responds' }]\n";

fn main() {
    let args: Vec<_> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    match args.first().map(String::as_str) {
        Some(usage::MEASURE) => return usage::measure(&args[1..]),
        Some(latency::CLIENT) => return latency::client(&args[1], &args[2], &args[3], &args[4]),
        Some(proxy::CLIENT) => return proxy::client(&args[1], &args[2]),
        Some(floor::RUNNER) => return floor::run(&args[1], &args[2]),
        _ => {}
    }
    let endpoint = |variable, delay| {
        std::env::var(variable).unwrap_or_else(|_| endpoint::start(Duration::from_millis(delay)))
    };
    let (instant, slow) = (endpoint("BENCH_ENDPOINT", 0), endpoint("BENCH_SLOW_ENDPOINT", 200));
    let files = |count| Package::with_harness().files("capability", CAPABILITY, count);
    let group = |count| Package::with_harness().group(CAPABILITY, count);
    let live = |package: Package, url, case, count| {
        package.live(url).files("human-live", case, count).run(&["-j", "16"])
    };
    let mocked = format!("{LIVE}mocks.tools.echo.response = 'hi'");
    let workloads: [(&str, &dyn Fn() -> Usage); _] = [
        ("harness-1000", &|| files(1000).run(&[])),
        ("demo-1000", &|| demo(&[])),
        ("demo-floor", &|| demo_floor(floor::NAMESPACES)),
        ("demo-unconfined", &|| demo(&["--no-sandbox"])),
        ("unconfined-floor", &|| demo_floor(floor::PROCESSES)),
        ("mcp-reused-1000", &|| {
            Package::with_reused_server().files("capability", CAPABILITY, 1000).run(&[])
        }),
        ("nextest-1000", &|| Package::with_empty_tests(1000).run_nextest()),
        ("live-1000", &|| live(Package::with_reused_server(), &instant, LIVE, 1000)),
        ("live-1000-mock", &|| live(Package::with_harness(), &instant, &mocked, 1000)),
        ("live-floor", &|| Package::new("").run_floor(floor::REQUESTS, &instant)),
        ("live-1000-harness", &|| live(Package::with_harness(), &instant, LIVE, 1000)),
        ("live-200-slow", &|| live(Package::with_reused_server(), &slow, LIVE, 200)),
        ("one-case", &|| {
            Package::with_harness_target().files("capability", CAPABILITY, 1).run(&[])
        }),
        ("nextest-1", &|| Package::with_empty_tests(1).run_nextest()),
        ("files-10000", &|| files(10_000).run(&[])),
        ("group-1000", &|| group(1000).run(&[])),
        ("group-10000", &|| group(10_000).run(&[])),
        ("sweep-100", &|| sweep_of(100)),
        ("sweep-1000", &|| sweep_of(1000)),
        ("steps-50", &|| steps(50)),
        ("steps-500", &|| steps(500)),
        ("fixture-10mb", &|| fixture(10)),
        ("fixture-100mb", &|| fixture(100)),
        ("checkout-1-call", &|| calls_in_checkout(1)),
        ("checkout-100-calls", &|| calls_in_checkout(100)),
        ("dataset-100000", &|| list_rows(100_000)),
    ];
    let is_named = |name: &str| args.iter().any(|arg| arg == name);
    let is_wanted = |name: &str| args.is_empty() || is_named(name);
    println!(
        "{:<20}{:>9}{:>9}{:>10}{:>14}",
        "workload", "wall s", "CPU s", "RSS MiB", "evidence KiB"
    );
    for (name, workload) in workloads.iter().filter(|(name, _)| is_wanted(name)) {
        print_row(name, workload());
    }
    if is_wanted("refusals") {
        refusals::each(print_row);
    }
    for (name, api) in
        [("first-byte", latency::CHAT), ("first-byte-translated", latency::ANTHROPIC)]
    {
        if is_wanted(name) {
            println!("{name}: the gateway adds {:.2} ms", latency::first_byte_added(api));
        }
    }
    if is_wanted("proxy") {
        println!("{}", proxy::measure());
    }
    if is_wanted("sandbox") {
        sandbox_cost();
    }
    if is_wanted("assertions") {
        cost_of_assertions();
    }
    if is_wanted("effects") {
        cost_of_watching();
    }
    if is_wanted("watch") {
        println!("watch: {:.0} ms from a save to its result", latency::save_to_result(CAPABILITY));
    }
    if is_wanted("sweep-demo") {
        sweep::demo();
    }
    // These take minutes.
    if is_named("planted") {
        sweep::planted();
    }
    if is_named("field") {
        sweep::field();
    }
    if is_named("soak") {
        soak::run();
    }
    if is_named("library") {
        print_row("library", build::library());
    }
    if is_named("install") {
        print_row("install", build::install());
    }
}

/// One attempt at a time, so that the seconds of 1,000 are the milliseconds of each. The settings take turns, since
/// a machine's speed drifts.
fn sandbox_cost() {
    let packages = ["false", "{ network = true }", "true"].map(|sandbox| {
        let package = Package::with_harness();
        package.group(&format!("sandbox = {sandbox}\n{CAPABILITY}"), 1000)
    });
    let rounds = [(); 5].map(|()| packages.each_ref().map(|it| it.run(&["-j", "1"]).wall));
    let added = |at: usize| latency::median(rounds.map(|walls| walls[at] - walls[0]).to_vec());
    println!(
        "sandbox: {:.2} ms an attempt for files, {:.2} ms with the network",
        added(1),
        added(2)
    );
}

/// On a reused server, so that little else is in an attempt.
fn cost_of_assertions() {
    let kinds = [
        "type = 'output_equals', value = 'hi'",
        "type = 'output_matches', value = '^\\w+$'",
        "type = 'property', value.postcondition = 'size(output) == 2'",
    ];
    let packages = kinds.map(|kind| {
        Package::with_reused_server().files("capability", &CAPABILITY.replace(kinds[0], kind), 1000)
    });
    let rounds = [(); 3].map(|()| packages.each_ref().map(|it| it.run(&[]).cpu));
    let times = |at: usize| latency::median(rounds.map(|cpu| cpu[at] / cpu[0]).to_vec());
    println!(
        "assertions: against a plain one, an attempt takes {:.2} times the CPU with a regex, and {:.2} with CEL",
        times(1),
        times(2)
    );
}

/// A policy that could deny has the effects watched, though this one approves all.
fn cost_of_watching() {
    let git = "git init -q; for n in $(seq 100); do echo $n > $n; done; git add .; git -c user.name=a -c user.email=a@a commit -qm a; git status";
    let build = "cargo new -q --vcs none app; cd app; cargo build -q --offline";
    for (name, script, count) in [("nothing", "true", 300), ("git", git, 30), ("a build", build, 5)]
    {
        let step = format!(
            "steps = [{{ call = 'misbehave', args = {{ how = 'shell', script = {script:?} }}, assertions = [{{ type = 'output_equals', value = 0 }}] }}]\n"
        );
        let packages = ["'auto-approve'", "[{ tool = '*', decision = 'approve' }]"].map(|policy| {
            Package::with_harness().group(&format!("approval = {policy}\n{step}"), count)
        });
        let rounds = [(); 5].map(|()| packages.each_ref().map(|it| it.run(&["-j", "1"]).wall));
        let [plain, watched] = [0, 1].map(|at| {
            latency::median(rounds.map(|walls| walls[at]).to_vec()) * 1000.0 / count as f64
        });
        println!(
            "effects: an attempt that runs {name} takes {plain:.1} ms, and {watched:.1} ms if it is watched"
        );
    }
}

fn print_row(name: &str, Usage { wall, cpu, rss_mib, evidence_kib }: Usage) {
    println!("{name:<20}{wall:>9.3}{cpu:>9.2}{rss_mib:>10.0}{evidence_kib:>14}");
}

fn demo(args: &[&str]) -> Usage {
    let case =
        "steps = [{ call = 'list_files', assertions = [{ type = 'result_code', value = 'ok' }] }]";
    Package::with_demos_harness().files("capability", case, 1000).run(args)
}

fn demo_floor(kind: &str) -> Usage {
    let package = Package::with_demos_harness();
    package.run_floor(kind, &package.built_harness())
}

fn scenario_of(model_calls: usize) -> String {
    let script = format!(
        "[{{ tool_calls = [{{ name = 'count' }}], times = {} }}, {{ response = 'done' }}]",
        model_calls - 1
    );
    format!(
        "agent = 'builtin'\nobjective = 'x'\nmax_steps = {model_calls}\nassertions = [{{ type = 'responds' }}]\nmocks.llm.responses = {script}"
    )
}

fn steps(count: usize) -> Usage {
    let on_requests =
        "{ type = 'property', value.postcondition = 'requests.all(it, size(it.messages) > 0)' }";
    let case = scenario_of(count).replace("{ type = 'responds' }", on_requests);
    Package::with_harness().files("scenario", &case, 1).run(&[])
}

fn calls_in_checkout(calls: usize) -> Usage {
    let case =
        format!("fixture_copies = [{{ from = 'tree', to = 'tree' }}]\n{}", scenario_of(calls + 1));
    let package = Package::with_harness().files("scenario", &case, 1);
    for n in 0..10_000 {
        package.write(&format!("tests/ai/fixtures/tree/{}/{n}.txt", n % 100), "x");
    }
    package.run(&[])
}

fn list_rows(count: usize) -> Usage {
    let case = format!("dataset = 'rows.csv'\n{}", CAPABILITY.replace("'hi'", "'${{ row.text }}'"));
    let package = Package::with_harness().files("capability", &case, 1);
    let rows: String = (0..count).map(|n| format!("r{n},The text of row {n}\n")).collect();
    package.write("tests/ai/fixtures/rows.csv", format!("id,text\n{rows}"));
    package.run(&["list"])
}

fn sweep_of(count: usize) -> Usage {
    Package::with_harness().files("capability", CAPABILITY, count).run(&["sweep"])
}

fn fixture(megabytes: usize) -> Usage {
    let case = format!(
        "fixture_copies = [{{ from = 'big', to = 'big' }}]\nassertions = [{{ type = 'workspace_unchanged' }}]\n{CAPABILITY}"
    );
    let package = Package::with_harness().files("capability", &case, 1);
    for n in 0..megabytes * 10 {
        package.write(&format!("tests/ai/fixtures/big/{n}.txt"), format!("{n:>99}\n").repeat(1000))
    }
    package.run(&[])
}
