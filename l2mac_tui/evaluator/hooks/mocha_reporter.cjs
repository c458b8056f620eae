// A Mocha reporter. It writes each test's result with its file and groups, and prints only the failures.
// This runs in the project's own Node, which may be old, so it must use no recent syntax.
const fs = require("fs");

// Return the test's file, groups and title.
function nameOf(test) {
  const titles = test.titlePath ? test.titlePath() : [test.fullTitle()];
  const fullTitle = titles.filter(Boolean).join(" > ");
  return [test.file, fullTitle].filter(Boolean).join("::");
}

module.exports = function Reporter(runner) {
  const report = { passed: [], failed: {}, skipped: [], broke_off: true };
  const ids = new Map(); // of the tests that have a result
  const uses = new Map(); // how many tests have each name

  // Tests that have the same name are told apart by numbering all but the first.
  function idOf(test) {
    if (!ids.has(test)) {
      const name = nameOf(test);
      const number = (uses.get(name) || 0) + 1;
      uses.set(name, number);
      ids.set(test, number > 1 ? `${name} #${number}` : name);
    }
    return ids.get(test);
  }

  // Where a hook fails, the tests that it has kept from running fail with it.
  function testsFailedBy(test) {
    const neverRun = [];
    if (test.type === "hook" && test.parent && test.parent.eachTest) {
      test.parent.eachTest((member) => {
        if (!ids.has(member)) {
          neverRun.push(member);
        }
      });
    }
    if (neverRun.length > 0) {
      return neverRun;
    }
    return [test];
  }

  runner.on("pass", (test) => report.passed.push(idOf(test)));
  runner.on("pending", (test) => report.skipped.push(idOf(test)));
  runner.on("fail", (test, error) => {
    const why = String((error && error.stack) || error);
    console.log(`FAILED ${test.fullTitle()}\n${why}\n`);
    for (const failed of testsFailedBy(test)) {
      report.failed[idOf(failed)] = why;
    }
  });
  runner.on("end", () => {
    report.broke_off = ids.size < runner.total; // as with --bail
    console.log(`${report.passed.length} passing, ${Object.keys(report.failed).length} failing`);
  });
  process.on("exit", () => fs.writeFileSync(globalThis.l2macReport, JSON.stringify(report)));
};
