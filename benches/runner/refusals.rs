//! Input past a limit, at the size that costs most to refuse.

use crate::package::Package;
use crate::usage::Usage;
use crate::{CAPABILITY, bomb};

const SOURCE_BYTES: usize = 8 << 20;

pub fn each(mut report: impl FnMut(&str, Usage)) {
    let filled = |start: &str, piece: &str, end: &str| {
        format!("{start}{}{end}", piece.repeat((SOURCE_BYTES - 100) / piece.len()))
    };
    let (toml, json) =
        ("tests/ai/suites/capability/a.test.toml", "tests/ai/suites/capability/a.test.json");
    for (name, path, text) in [
        ("large case", toml, "#".repeat(20 * SOURCE_BYTES)),
        ("large .env", ".env", "#".repeat(20 * SOURCE_BYTES)),
        ("deep TOML array", toml, filled("a = ", "[", "")),
        ("deep TOML table", toml, filled("a = ", "{a=", "")),
        ("deep TOML key", toml, filled("", "a.", "a = 1")),
        ("deep JSON", json, filled("", "[", "")),
    ] {
        let package = Package::with_harness();
        package.write(path, text);
        report(name, package.run_capped(96));
    }

    let case = "objective = 'x'\nmocks.llm = {}\nassertions = [{ type = 'responds' }]";
    let agent = Package::new("[package.metadata.agent-test]\nagents.a.command = ['yes']");
    report("endless answer", agent.files("scenario", case, 1).run_capped(100));

    let flood = "'misbehave', args.how = 'shell', args.script = 'cat /dev/zero'";
    let package = Package::with_reused_server();
    let package = package.files("capability", &CAPABILITY.replace("'echo'", flood), 1);
    report("endless message", package.run_capped(100));

    let endpoint = crate::endpoint::start(Default::default());
    let case = crate::LIVE.replace("Call the tool.", "endless");
    let package = Package::with_harness().live(&endpoint).files("human-live", &case, 1);
    report("endless stream", package.run_capped(106));

    let case = "fixture_copies = [{ from = 'a.docx', to = 'a.docx' }]\n\
                assertions = [{ type = 'file_contains', path = 'a.docx', value = 'x' }]";
    let package = Package::with_harness().files("capability", &format!("{CAPABILITY}{case}"), 1);
    package.write("tests/ai/fixtures/a.docx", bomb::docx(false));
    report("inflating docx", package.run_capped(100));
}
