"""Rust, Go, Maven and Gradle projects. Each downloads into a cache of its own, and then works offline."""

import posixpath
import re
import shlex
import shutil
from dataclasses import replace

from l2mac_tui.config.settings import Settings
from l2mac_tui.environment.registries.user_settings import maven_settings
from l2mac_tui.environment.resources import NO_RESOURCES
from l2mac_tui.environment.runner import Runner
from l2mac_tui.evaluator.checks.check import Check
from l2mac_tui.evaluator.projects import installs
from l2mac_tui.evaluator.projects.installs import Stamp
from l2mac_tui.evaluator.projects.project import Installation, Problem, Project, cache_folder, own_folders
from l2mac_tui.evaluator.tree import Tree, within

_GRADLE_FILES = ("settings.gradle", "settings.gradle.kts", "build.gradle", "build.gradle.kts")
_AT_HOME = 'export MAVEN_OPTS="-Duser.home=$HOME" GRADLE_USER_HOME="$HOME/.gradle"\n'  # Java does not read HOME
# Offline, Maven refuses what it fetched from a mirror that only the download was told of, unless it forgets the source.
_MAVEN_OFFLINE = "--offline -Daether.enhancedLocalRepository.trackingFilename=_unused.repositories"
_LISTS_CRATES = re.compile(r'dependencies.{0,100}\](?:\s*+#[^\w"\n]*+)*+\s*+[\w"]')


class Download(Installation):
    def __init__(self, tree: Tree, folder: str, name: str, probe: str, script: str, inputs: list[str]) -> None:
        """With no `inputs` there is nothing to download."""
        self._folder = folder
        self._name = name
        self._script = script
        self._inputs = inputs
        self._stamp_file = cache_folder(tree, name.lower(), folder).with_suffix(".stamp")
        self.description = name
        self.probe = probe
        self.downloads = bool(inputs)
        program = probe.split()[0]
        if not program.startswith("./") and not shutil.which(program):
            self.problem = Problem(f"{program} is not on PATH", of_machine=True)

    async def prepare(self, runner: Runner) -> Problem | None:
        stamp = Stamp(self._stamp_file, (self._inputs, runner.home))
        if self.problem or not self._inputs or (stamp.holds() and runner.home.exists()):
            return self.problem
        what = f"the {self._name} packages"
        if not (problem := await installs.install(runner, what, self._script, self._folder, NO_RESOURCES)):
            stamp.set()
        return problem


def _modules(folders: list[str], roots: list[str]) -> dict[str, list[str]]:
    """Each outermost root with the folders under it; any other folder stands alone."""
    modules: dict[str, list[str]] = {}
    for folder in folders:
        modules.setdefault(next((root for root in roots if within(folder, root)), folder), []).append(folder)
    return modules


def _texts(tree: Tree, folders: list[str], *names: str) -> list[str]:
    return [tree.text(posixpath.join(folder, name)) for folder in folders for name in names]


def _reports(root: str, members: list[str], pattern: str) -> tuple[str, ...]:
    return tuple(posixpath.normpath(f"{posixpath.relpath(member or '.', root or '.')}/{pattern}") for member in members)


def _tests(tree: Tree, manifests: tuple[str, ...], check: Check, *, has_tests: bool) -> Check:
    """An existing side project with no tests, such as an app's android/, is only compiled, and cannot halt a run."""
    existed = any(tree.existed(posixpath.join(check.folder, name)) for name in manifests)
    return (
        replace(check, kind="static") if check.folder and existed and not has_tests else replace(check, must_build=True)
    )


def _has_jvm_tests(tree: Tree, root: str) -> bool:
    return any(within(path, root) and re.search(r"src/(test|(common|jvm)Test)/", path) for path in tree.files)


def cargo(tree: Tree, settings: Settings) -> list[Project]:
    folders = own_folders(tree, "Cargo.toml")
    projects = []
    workspaces = [folder for folder in folders if "[workspace" in _texts(tree, [folder], "Cargo.toml")[0]]
    for root, members in _modules(folders, workspaces).items():
        manifests = _texts(tree, members, "Cargo.toml")
        has_crates = any(map(_LISTS_CRATES.search, manifests))
        test = Check("cargo test", "cargo test --workspace --offline --no-fail-fast", "tests", root, failure_status=101)
        has_tests = not root or bool(tree.words_in(root, ("#[test]", "#[cfg(test)]", "tokio::test")))
        checks = [_tests(tree, ("Cargo.toml",), test, has_tests=has_tests)]
        if tree.has(root, "clippy.toml", ".clippy.toml") or "lints.clippy" in manifests[0]:
            command = (
                "cargo clippy -V >/dev/null || exit 127; cargo clippy --workspace --offline --message-format=short"
            )
            checks.append(Check("cargo clippy", command, "static", root, if_missing="rustup component add clippy"))
        download = Download(tree, root, "Cargo", "cargo --version", "cargo fetch", manifests if has_crates else [])
        projects.append(Project(root, "cargo", download, checks))
    return projects


def go(tree: Tree, settings: Settings) -> list[Project]:
    projects = []
    for folder in own_folders(tree, "go.mod"):
        (manifest,) = _texts(tree, [folder], "go.mod")
        has_tests = any(within(path, folder) and path.endswith("_test.go") for path in tree.files)
        checks = [_tests(tree, ("go.mod",), Check("go test", "go test -v ./...", "tests", folder), has_tests=has_tests)]
        if tree.has(folder, ".golangci.yml", ".golangci.yaml", ".golangci.toml"):
            checks.append(Check("golangci-lint", "golangci-lint run", "static", folder, if_missing="put it on PATH"))
        download = Download(
            tree, folder, "Go", "go version", "go mod download", [manifest] if "require" in manifest else []
        )
        projects.append(Project(folder, "go", download, checks))
    return projects


def maven(tree: Tree, settings: Settings) -> list[Project]:
    folders = own_folders(tree, "pom.xml")
    projects = []
    users = maven_settings()
    parents = [folder for folder in folders if "<module>" in _texts(tree, [folder], "pom.xml")[0]]
    for root, members in _modules(folders, parents).items():
        program = "./mvnw" if tree.has(root, "mvnw") and not shutil.which("mvn") else "mvn"
        mvn = f"{_AT_HOME}{program} --batch-mode -Dmaven.test.failure.ignore"
        # Maven fetches its test runner only when there is a test to run, so the download is a run of the tests.
        script = f"{mvn} --settings {shlex.quote(str(users))} test" if users.exists() else f"{mvn} test"
        has_tests = _has_jvm_tests(tree, root)
        inputs = [*_texts(tree, members, "pom.xml"), str(has_tests)]
        download = Download(tree, root, "Maven", f"{program} --version", script, inputs)
        reports = _reports(root, members, "target/surefire-reports/*.xml")
        check = Check("mvn test", f"{mvn} {_MAVEN_OFFLINE} --quiet test", "tests", root, reports=reports)
        projects.append(Project(root, "maven", download, [_tests(tree, ("pom.xml",), check, has_tests=has_tests)]))
    return projects


def gradle(tree: Tree, settings: Settings) -> list[Project]:
    folders = own_folders(tree, *_GRADLE_FILES)
    projects = []
    for root, members in _modules(folders, folders).items():
        program = "./gradlew" if tree.has(root, "gradlew") else "gradle"
        run = f"{program} --no-daemon --console=plain --continue"
        script = f"{_AT_HOME}{run} testClasses && {{ {run} test || true; }}"
        inputs = _texts(
            tree, members, *_GRADLE_FILES, "gradle/libs.versions.toml", "gradle/wrapper/gradle-wrapper.properties"
        )
        inputs.append(str(has_tests := _has_jvm_tests(tree, root)))
        download = Download(
            tree, root, "Gradle", "java --version" if program != "gradle" else "gradle --version", script, inputs
        )
        reports = _reports(root, members, "build/test-results/**/*.xml")
        command = f"{_AT_HOME}{run} --offline --no-build-cache cleanTest test"
        check = Check("gradle test", command, "tests", root, reports=reports)
        projects.append(Project(root, "gradle", download, [_tests(tree, _GRADLE_FILES, check, has_tests=has_tests)]))
    return projects
