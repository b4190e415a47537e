//! `watch`.

use nix::sys::signal::Signal;

use crate::support::{Project, Stub, failing, passing, wait_until};

#[test]
fn each_change_runs_what_it_touches_and_nothing_else() {
    let (project, stub) = (Project::new(), Stub::in_order(Vec::new()));
    project
        .live(&stub)
        .case("human-live/costly", crate::live::CASE)
        .file("tests/ai/fixtures/w/f.txt", "1");
    project
        .case("capability/a", &passing())
        .case("capability/b", &format!("required_fixtures = ['w']\n{}", passing()))
        .case("capability/c", &failing());
    let watcher = project.start("watch -j 1");
    let mut rounds = 0;
    let mut next_round = || {
        rounds += 1;
        wait_until("the round ends", || watcher.stderr().matches("Watching").count() >= rounds);
        let screen = watcher.stderr();
        let round =
            screen.split("Watching").nth(rounds - 1).unwrap().split("Summary").next().unwrap();
        let ran: String = round
            .lines()
            .filter_map(|line| line.split_once("] capability "))
            .map(|(_, id)| id)
            .collect();
        if round.contains("invalid TOML") { "invalid".to_owned() } else { ran }
    };
    assert_eq!(next_round(), "abc");
    // As vim saves.
    let path = project.root.join("tests/ai/suites/capability/a.test.toml");
    std::fs::rename(&path, path.with_extension("toml~")).unwrap();
    project
        .case("capability/a", &passing())
        .file("tests/ai/suites/capability/.a.test.toml.swp", "");
    std::fs::remove_file(path.with_extension("toml~")).unwrap();
    assert_eq!(next_round(), "a");
    project.file("target/x.rs", "").file("tests/ai/fixtures/w/f.txt", "2");
    assert_eq!(next_round(), "b");
    project.case("capability/new/d", "= broken");
    assert_eq!(next_round(), "invalid");
    project.case("capability/new/d", &passing());
    assert_eq!(next_round(), "new.d");
    project.file("src/lib.rs", "// changed");
    assert_eq!(next_round(), "cabnew.d");
    watcher.signal(Signal::SIGINT);
    assert_eq!(watcher.finish().exits(130).stderr.matches("Watching").count(), 6);
    assert_eq!(stub.requests().len(), 0);
    project.assert_no_process_left();
}

#[test]
#[cfg(target_os = "linux")]
fn a_change_that_the_system_lost_is_still_run() {
    let project = Project::new();
    project.case("capability/a", &passing());
    let watcher = project.start("watch");
    wait_until("the first round ends", || watcher.stderr().contains("Watching"));
    let queue = std::fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
    watcher.signal(Signal::SIGSTOP);
    for number in 0..queue.trim().parse().unwrap() {
        project.file(&format!(".{}.swp", number % 2_usize), "x");
    }
    project.case("capability/new/b", &passing());
    watcher.signal(Signal::SIGCONT);
    wait_until("the new case runs", || watcher.stderr().contains("2 cases run: 2 passed"));
    wait_until("the round ends", || watcher.stderr().matches("Watching").count() >= 2);
    project.case("capability/new/b", &failing());
    wait_until("its folder is watched", || watcher.stderr().contains("1 failed"));
    watcher.signal(Signal::SIGINT);
    watcher.finish().exits(130).says("more than the system could report");
}
