// A Mocha reporter. It writes each test's result with its file and groups, and prints only the failures.
const fs = require("fs");

module.exports = function Reporter(runner) {
  const report = { passed: [], failed: {}, skipped: [], broke_off: true };
  const ids = new Map();
  const uses = new Map();

  // Tests that have the same file, groups and title are numbered.
  function idOf(test) {
    if (!ids.has(test)) {
      const titles = test.titlePath ? test.titlePath() : [test.fullTitle()];
      const name = [test.file, titles.filter(Boolean).join(" > ")].filter(Boolean).join("::");
      const use = (uses.get(name) || 0) + 1;
      uses.set(name, use);
      ids.set(test, use > 1 ? `${name} #${use}` : name);
    }
    return ids.get(test);
  }

  // Where a hook fails, the tests that it has kept from running fail with it.
  function failedWith(test) {
    const waiting = [];
    if (test.type === "hook" && test.parent && test.parent.eachTest) {
      test.parent.eachTest((member) => ids.has(member) || waiting.push(member));
    }
    return waiting.length ? waiting : [test];
  }

  runner.on("pass", (test) => report.passed.push(idOf(test)));
  runner.on("pending", (test) => report.skipped.push(idOf(test)));
  runner.on("fail", (test, error) => {
    const why = String((error && error.stack) || error);
    console.log(`FAILED ${test.fullTitle()}\n${why}\n`);
    for (const each of failedWith(test)) report.failed[idOf(each)] = why;
  });
  runner.on("end", () => {
    report.broke_off = ids.size < runner.total; // as with --bail
    console.log(`${report.passed.length} passing, ${Object.keys(report.failed).length} failing`);
  });
  process.on("exit", () => fs.writeFileSync(globalThis.l2macReport, JSON.stringify(report)));
};
