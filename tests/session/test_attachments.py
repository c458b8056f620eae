import pytest

from l2mac_tui import limits
from l2mac_tui.errors import Refusal
from l2mac_tui.prompting.pictures import named_in
from l2mac_tui.session.attachments import find_attachments
from tests.support.pictures import picture

SHOT = "Screenshot 2026-01-02 at 9.41.07\u202fAM (2).PNG"


@pytest.fixture
def store(tmp_path, home):
    for name in ("notes/mock.png", "notes/my shots/a b.jpg", "notes/设计.webp", f"home/{SHOT}", "store/img/logo.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(picture())
    (tmp_path / "notes/bad.png").write_bytes(b"junk")
    return tmp_path.resolve() / "store"


def find(store, text, **options):
    return find_attachments(text, store, [store.with_name("notes")], **options)


def names_of(found):
    return [each.picture.name for each in found.loaded]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("![The page](mock.png)", "mock.png"),
        ('![](./mock.png "A title")', "mock.png"),
        ("[it](mock.png?raw=true), and again mock.png", "mock.png"),
        ("![x][1]\n\n[1]: mock.png", "mock.png"),
        ('<img width=9 src="mock.png">', "mock.png"),
        ("![[mock.png]]", "mock.png"),
        ("Like `mock.png`.", "mock.png"),
        ("Make it like mock.png.", "mock.png"),
        ("![](my%20shots/a%20b.jpg)", "my shots/a b.jpg"),
        ("![](<my shots/a b.jpg>)", "my shots/a b.jpg"),
        ("See my shots\\a b.jpg", "my shots/a b.jpg"),
        ("见：设计.webp。", "设计.webp"),
        ("It looks so: '{home}/" + SHOT + "'", SHOT),
        ("It looks so: {home}/" + SHOT.replace(" ", "\\ ").replace("(", "\\("), SHOT),
        ("file://{home}/" + SHOT.replace(" ", "%20"), SHOT),
        ("~/" + SHOT, SHOT),
    ],
)
def test_a_picture_is_found_however_it_is_named(store, home, text, name):
    text = text.format(home=home)
    found = find(store, text)
    assert names_of(found) == [f":{name}"]
    assert not found.problems
    pictures = {each.picture.name: each.picture for each in found.loaded}
    assert named_in(text, pictures) == list(pictures.values())


@pytest.mark.parametrize(
    "text", ["Write out.png", "oldmock.png", "mock.png.bak", "https://example.com/mock.png", "a\0.png"]
)
def test_other_words_attach_nothing(store, text):
    found = find(store, text)
    assert not found.loaded
    assert not found.problems


def test_the_user_is_told_of_a_link_that_leads_to_no_file(store):
    found = find(store, "![a](gone.png) ![b](https://example.com/b.png) ![c](https://example.com/assets/1f2e)")
    assert found.problems == [
        "Not attached: there is no picture gone.png.",
        "Not attached: https://example.com/b.png is on the web. Save it, and link to the file.",
        "Not attached: https://example.com/assets/1f2e is on the web. Save it, and link to the file.",
    ]


def test_a_damaged_picture_is_refused_only_where_it_is_embedded(store):
    with pytest.raises(Refusal, match=r"bad\.png is damaged"):
        find(store, "![](bad.png)")
    assert "bad.png is damaged" in find(store, "![](mock.png) is right. Repair bad.png").problems[0]


def test_a_link_in_the_repository_cannot_bring_in_a_picture_from_elsewhere(store, home):
    (store / "design.png").symlink_to(home / SHOT)
    found = find(store, "Follow design.png")
    assert not found.loaded
    assert "leads out of the project" in found.problems[0]


def test_a_name_that_was_in_the_text_before_the_user_edited_it_attaches_nothing(store):
    assert names_of(find(store, "Use mock.png and img/logo.png", earlier="Use mock.png and logo.png")) == [
        "img/logo.png"
    ]


def test_pictures_with_one_file_name_are_told_apart(store, home):
    for folder in (store, home):
        (folder / "mock.png").write_bytes(picture())
    found = find(store, f"![](mock.png) {home}/mock.png ../store/mock.png")
    assert names_of(found) == [":mock.png", f":{home}/mock.png", "mock.png"]


def test_our_own_folder_is_searched_only_for_a_path_or_a_link(store, monkeypatch):
    monkeypatch.chdir(store.with_name("notes"))
    texts = ["Save it as mock.png", "Like ./mock.png", "![](mock.png)"]
    assert [names_of(find_attachments(text, store)) for text in texts] == [[], [":mock.png"], [":mock.png"]]


def test_pictures_past_the_limit_are_refused(store, monkeypatch):
    monkeypatch.setattr(limits, "ATTACHED_PICTURES", 1)
    with pytest.raises(Refusal, match="past the limit of 1"):
        find(store, "![](mock.png) ![](img/logo.png)")
