#!/usr/bin/env node
// The npm package's command. It starts the program of the package for this platform.
const { spawn } = require("node:child_process");

const platformPackage = `cargo-agent-test-${process.platform}-${process.arch}`;

/** @returns {string} */
function programPath() {
  try {
    return require.resolve(`${platformPackage}/agent-test`);
  } catch {
    console.error(`error: the package ${platformPackage} is not installed, or there is none for this platform`);
    process.exit(96);
  }
}

const runner = spawn(programPath(), process.argv.slice(2), { stdio: "inherit" });
// The terminal sends Ctrl-C to both, and a second one would skip teardown.
process.on("SIGINT", () => {});
process.on("SIGTERM", () => runner.kill("SIGTERM"));
runner.on("exit", (code) => process.exit(code ?? 1));
