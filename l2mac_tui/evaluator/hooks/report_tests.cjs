// Preloaded into each Node process of a check. Where the process is a test runner, asks it for a report.
const path = require("path");

const folder = process.env.L2MAC_REPORTS;
const program = path.basename(process.argv[1] || "").replace(/\.[cm]?js$/, "");
const given = process.argv.slice(2);
const report = (suffix) => path.join(folder, `${Date.now()}-${process.pid}.${suffix}`);
const namesOutput = given.some((word) => /^--outputFile(=|$)/.test(word));

function reportOptions() {
  if (program === "jest" || (["react-scripts", "craco"].includes(program) && given[0] === "test")) {
    return namesOutput ? ["--verbose"] : ["--json", `--outputFile=${report("jest")}`];
  }
  if (program === "vitest" && !namesOutput) {
    return ["--reporter=default", "--reporter=junit", `--outputFile.junit=${report("xml")}`];
  }
  return ["mocha", "_mocha"].includes(program) ? [`--reporter=${path.join(__dirname, "mocha_reporter.cjs")}`] : null;
}

// Where only some tests are to run, a pattern for their names.
function choosingOptions() {
  const names = process.env.L2MAC_ONLY_NAMES;
  delete process.env.L2MAC_ONLY_NAMES;
  return names ? [`${program.endsWith("mocha") ? "--grep" : "--testNamePattern"}=${names}`] : [];
}

const options = folder && reportOptions();
if (folder && process.env.NODE_TEST_CONTEXT) {
  // Node's own runner starts a process for each file. It passes this line on, just before that file's results.
  delete process.env.L2MAC_REPORTS;
  console.log(`Test file: ${process.argv[1]}`);
} else if (options) {
  delete process.env.L2MAC_REPORTS; // a runner that the tests themselves start is none of our business
  globalThis.l2macReport = report("hooked"); // for our Mocha reporter
  const once = given.filter((word) => !/^--watch(All)?$/.test(word));
  process.argv.splice(2, given.length, ...once, ...options, ...choosingOptions());
  // Jest has read them by then. Its tests get a copy of the arguments, and code under test may parse those.
  if (program === "jest") setImmediate(() => process.argv.splice(2, process.argv.length, ...once));
}
