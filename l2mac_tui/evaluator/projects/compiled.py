"""Rust, Go, Maven and Gradle projects. Each downloads into a cache of its own, and then works offline."""

import posixpath
import re
import shlex
from dataclasses import replace
from pathlib import Path

from l2mac_tui.config.settings import Settings
from l2mac_tui.environment.registries.user_settings import maven_settings
from l2mac_tui.environment.resources import NO_RESOURCES
from l2mac_tui.environment.runner import Runner
from l2mac_tui.evaluator.checks.check import Check
from l2mac_tui.evaluator.projects import installs
from l2mac_tui.evaluator.projects.installs import Stamp
from l2mac_tui.evaluator.projects.project import Installation, Installed, Problem, Project, cache_folder, own_folders
from l2mac_tui.evaluator.tree import Tree, within

_GRADLE_FILES = ("settings.gradle", "settings.gradle.kts", "build.gradle", "build.gradle.kts")
_GRADLE_VERSION_FILES = ("gradle/libs.versions.toml", "gradle/wrapper/gradle-wrapper.properties")
# Java does not read HOME.
_SET_JAVA_USER_HOME = 'export MAVEN_OPTS="-Duser.home=$HOME" GRADLE_USER_HOME="$HOME/.gradle"\n'
# Offline, Maven refuses what it fetched from a mirror that only the download was told of, unless it forgets the source.
_MAVEN_OFFLINE = "--offline -Daether.enhancedLocalRepository.trackingFilename=_unused.repositories"
_JVM_TEST_FOLDER = re.compile(r"src/(test|(common|jvm)Test)/")
_LISTS_CRATES = re.compile(r'dependencies.{0,100}\](?>(?:\s*+#[^\w"\n]*+)*)\s*+[\w"]')
_RUST_TEST_MARKS = ("#[test]", "#[cfg(test)]", "tokio::test")
_CRATE_FOLDER = re.compile(r"(?P<name>[\w-]+?)-(?P<version>\d+\.\d+\.\d.*)")
_GO_MODULES = "go/pkg/mod"
_GO_REQUIREMENT = re.compile(r"^(?:require)?[ \t]+(\S+) (v\S+)$", re.MULTILINE)  # an indirect one ends in a comment
_CARGO_TEST = "cargo test --workspace --offline --no-fail-fast"
_CARGO_TEST_FAILED = 101  # its exit status
_CLIPPY = "cargo clippy -V >/dev/null || exit 127; cargo clippy --workspace --offline --message-format=short"


class Download(Installation):
    """Runs a script that downloads a project's packages, whenever the script's inputs have changed."""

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
        if not program.startswith("./") and not tree.recipe.programs.which(program):
            self.problem = Problem(f"{program} is not on PATH", of_machine=True)

    async def prepare(self, runner: Runner) -> Problem | None:
        if self.problem or not self._inputs:
            return self.problem
        stamp = Stamp(self._stamp_file, (self._inputs, runner.home))
        if stamp.is_current() and runner.home.exists():
            return None
        what = f"the {self._name} packages"
        problem = await installs.install(runner, what, self._script, self._folder, NO_RESOURCES)
        if not problem:
            stamp.save()
        return problem


class CargoDownload(Download):
    def __init__(self, tree: Tree, root: str, inputs: list[str]) -> None:
        super().__init__(tree, root, "Cargo", "cargo --version", "cargo fetch", inputs)
        self._lock = _text(tree, root, "Cargo.lock")  # it is empty if the project keeps none

    def library_folders(self, home: Path) -> list[Path]:
        return sorted(home.glob(".cargo/registry/src/*"))

    def installed(self, home: Path) -> Installed:
        """Each crate has a folder, named as serde-1.0.200 is."""
        words = set(re.findall(r"[\w-]+", "\n".join(self._inputs)))
        for folder in self.library_folders(home):
            versions = {}
            for crate in sorted(folder.glob("*")):
                found = _CRATE_FOLDER.fullmatch(crate.name)
                if found and found["name"] in words and self._is_locked(*found.groups()):
                    versions[found["name"]] = found["version"]
            if versions:
                return Installed(versions, f"~/{folder.relative_to(home)}")
        return Installed({}, "")

    def _is_locked(self, name: str, version: str) -> bool:
        return not self._lock or f'name = "{name}"\nversion = "{version}"' in self._lock


class GoDownload(Download):
    def library_folders(self, home: Path) -> list[Path]:
        return [home / _GO_MODULES]

    def installed(self, home: Path) -> Installed:
        """Go installs the very versions that go.mod names."""
        if not (home / _GO_MODULES).is_dir():
            return Installed({}, "")
        return Installed(dict(_GO_REQUIREMENT.findall("\n".join(self._inputs))), f"~/{_GO_MODULES}")


def cargo(tree: Tree, settings: Settings) -> list[Project]:
    folders = own_folders(tree, "Cargo.toml")
    workspaces = [folder for folder in folders if "[workspace" in _text(tree, folder, "Cargo.toml")]
    return [_cargo_project(tree, root, members) for root, members in _members_by_root(folders, workspaces).items()]


def _cargo_project(tree: Tree, root: str, members: list[str]) -> Project:
    manifests = _texts(tree, members, "Cargo.toml")
    has_tests = not root or bool(tree.words_in(root, _RUST_TEST_MARKS))
    test = Check("cargo test", _CARGO_TEST, "tests", root, failure_status=_CARGO_TEST_FAILED)
    checks = [_test_or_compile(tree, ("Cargo.toml",), test, has_tests=has_tests)]
    if tree.has(root, "clippy.toml", ".clippy.toml") or "lints.clippy" in manifests[0]:
        checks.append(Check("cargo clippy", _CLIPPY, "static", root, if_missing="rustup component add clippy"))

    inputs = []
    if any(_LISTS_CRATES.search(manifest) for manifest in manifests):
        inputs = manifests
    return Project(root, "cargo", CargoDownload(tree, root, inputs), checks)


def go(tree: Tree, settings: Settings) -> list[Project]:
    return [_go_project(tree, folder) for folder in own_folders(tree, "go.mod")]


def _go_project(tree: Tree, folder: str) -> Project:
    has_tests = any(within(path, folder) for path in tree.paths.matching(_is_go_test))
    test = Check("go test", "go test -v ./...", "tests", folder)
    checks = [_test_or_compile(tree, ("go.mod",), test, has_tests=has_tests)]
    if tree.has(folder, ".golangci.yml", ".golangci.yaml", ".golangci.toml"):
        checks.append(Check("golangci-lint", "golangci-lint run", "static", folder, if_missing="put it on PATH"))

    manifest = _text(tree, folder, "go.mod")
    inputs = []
    if "require" in manifest:
        inputs = [manifest]
    download = GoDownload(tree, folder, "Go", "go version", "go mod download", inputs)
    return Project(folder, "go", download, checks)


def _is_go_test(path: str) -> bool:
    return path.endswith("_test.go")


def maven(tree: Tree, settings: Settings) -> list[Project]:
    folders = own_folders(tree, "pom.xml")
    parents = [folder for folder in folders if "<module>" in _text(tree, folder, "pom.xml")]
    return [_maven_project(tree, root, members) for root, members in _members_by_root(folders, parents).items()]


def _maven_project(tree: Tree, root: str, members: list[str]) -> Project:
    program = "mvn"
    if tree.has(root, "mvnw") and not tree.recipe.programs.which("mvn"):
        program = "./mvnw"
    mvn = f"{_SET_JAVA_USER_HOME}{program} --batch-mode -Dmaven.test.failure.ignore"
    has_tests = _has_jvm_tests(tree, root)

    # Maven fetches its test runner only when there is a test to run, so the download is a run of the tests.
    script = f"{mvn} test"
    users_settings = maven_settings()
    if users_settings.exists():
        script = f"{mvn} --settings {shlex.quote(str(users_settings))} test"
    inputs = [*_texts(tree, members, "pom.xml"), str(has_tests)]
    download = Download(tree, root, "Maven", f"{program} --version", script, inputs)

    reports = _report_patterns(root, members, "target/surefire-reports/*.xml")
    test = Check("mvn test", f"{mvn} {_MAVEN_OFFLINE} --quiet test", "tests", root, reports=reports)
    return Project(root, "maven", download, [_test_or_compile(tree, ("pom.xml",), test, has_tests=has_tests)])


def gradle(tree: Tree, settings: Settings) -> list[Project]:
    folders = own_folders(tree, *_GRADLE_FILES)
    return [_gradle_project(tree, root, members) for root, members in _members_by_root(folders, folders).items()]


def _gradle_project(tree: Tree, root: str, members: list[str]) -> Project:
    if tree.has(root, "gradlew"):
        program = "./gradlew"
        probe = "java --version"
    else:
        program = "gradle"
        probe = "gradle --version"
    run = f"{program} --no-daemon --console=plain --continue"
    has_tests = _has_jvm_tests(tree, root)

    script = f"{_SET_JAVA_USER_HOME}{run} testClasses && {{ {run} test || true; }}"
    inputs = [*_texts(tree, members, *_GRADLE_FILES, *_GRADLE_VERSION_FILES), str(has_tests)]
    download = Download(tree, root, "Gradle", probe, script, inputs)

    reports = _report_patterns(root, members, "build/test-results/**/*.xml")
    command = f"{_SET_JAVA_USER_HOME}{run} --offline --no-build-cache cleanTest test"
    test = Check("gradle test", command, "tests", root, reports=reports)
    return Project(root, "gradle", download, [_test_or_compile(tree, _GRADLE_FILES, test, has_tests=has_tests)])


def _has_jvm_tests(tree: Tree, root: str) -> bool:
    return any(within(path, root) for path in tree.paths.matching(_is_jvm_test))


def _is_jvm_test(path: str) -> bool:
    return bool(_JVM_TEST_FOLDER.search(path))


def _members_by_root(folders: list[str], roots: list[str]) -> dict[str, list[str]]:
    """Group the folders by the outermost root that they lie in. Any other folder is its own root."""
    members: dict[str, list[str]] = {}
    for folder in folders:
        around = [root for root in roots if within(folder, root)]
        outermost = min(around, default=folder)
        members.setdefault(outermost, []).append(folder)
    return members


def _text(tree: Tree, folder: str, name: str) -> str:
    return tree.text(posixpath.join(folder, name))


def _texts(tree: Tree, folders: list[str], *names: str) -> list[str]:
    texts = []
    for folder in folders:
        texts += [_text(tree, folder, name) for name in names]
    return texts


def _report_patterns(root: str, members: list[str], pattern: str) -> tuple[str, ...]:
    """Return each member's pattern for JUnit reports, relative to the root."""
    folders = [posixpath.relpath(member or ".", root or ".") for member in members]
    return tuple(posixpath.normpath(f"{folder}/{pattern}") for folder in folders)


def _test_or_compile(tree: Tree, manifests: tuple[str, ...], check: Check, *, has_tests: bool) -> Check:
    """Return the test check, or a static check in its place for an existing side project with no tests.

    Such a project, like an app's android/, is only compiled, and cannot halt a run.
    """
    existed = any(tree.existed(posixpath.join(check.folder, name)) for name in manifests)
    if check.folder and existed and not has_tests:
        return replace(check, kind="static")
    return replace(check, must_build=True)
