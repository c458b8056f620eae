// This is preloaded into each Node process of a check. If the process is a test runner, it asks for a report.
// It runs in the project's own Node, which may be old, so it must use no recent syntax.
const path = require("path");

const reportFolder = process.env.L2MAC_REPORTS;
const program = path.basename(process.argv[1] || "").replace(/\.[cm]?js$/, "");
const givenArguments = process.argv.slice(2);

const wrapsJest = ["react-scripts", "craco"].includes(program) && givenArguments[0] === "test";
const isMocha = ["mocha", "_mocha"].includes(program);

function reportPath(suffix) {
  return path.join(reportFolder, `${Date.now()}-${process.pid}.${suffix}`);
}

// Return the options that ask this program for a report, or null if it is to be left alone.
function reportOptions() {
  const hasOwnOutputFile = givenArguments.some((word) => /^--outputFile(=|$)/.test(word));
  if (program === "jest" || wrapsJest) {
    if (hasOwnOutputFile) {
      return ["--verbose"];
    }
    return ["--json", `--outputFile=${reportPath("jest")}`];
  }
  if (program === "vitest" && !hasOwnOutputFile) {
    return ["--reporter=default", "--reporter=junit", `--outputFile.junit=${reportPath("xml")}`];
  }
  if (isMocha) {
    return [`--reporter=${path.join(__dirname, "mocha_reporter.cjs")}`];
  }
  return null;
}

// Return the options that select tests by name, where only some are to run.
function selectionOptions() {
  const pattern = process.env.L2MAC_ONLY_NAMES;
  delete process.env.L2MAC_ONLY_NAMES;
  if (!pattern) {
    return [];
  }
  if (isMocha) {
    return [`--grep=${pattern}`];
  }
  return [`--testNamePattern=${pattern}`];
}

function setArguments(words) {
  process.argv.splice(2, process.argv.length, ...words);
}

function askForReport() {
  const options = reportOptions();
  if (!options) {
    return;
  }
  delete process.env.L2MAC_REPORTS; // so that a runner which the tests themselves start does not report
  globalThis.l2macReport = reportPath("hooked"); // for our Mocha reporter
  const withoutWatch = givenArguments.filter((word) => !/^--watch(All)?$/.test(word));
  setArguments([...withoutWatch, ...options, ...selectionOptions()]);
  if (program === "jest") {
    // Jest's tests get a copy of the arguments, and code under test may parse those.
    // So our options are taken away again as soon as Jest has read them.
    setImmediate(() => setArguments(withoutWatch));
  }
}

if (reportFolder && process.env.NODE_TEST_CONTEXT) {
  // Node's own runner starts a process for each file. It passes this line on, just before that file's results.
  delete process.env.L2MAC_REPORTS;
  console.log(`Test file: ${process.argv[1]}`);
} else if (reportFolder) {
  askForReport();
}
