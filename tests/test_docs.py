"""Every page's examples run, in a scratch folder and against this machine's own servers."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import click
import pytest

import tf_memory
from tests.support import ROOT, output_of, python
from tf_memory_console.cli.program import program

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
SERVERS = {"postgresql": "postgres_location", "postgres": "postgres_location", "s3": "s3_location"}
OURS = re.compile(r"(^|[|(] *)(\w+=\S+ +)*tf-memory\b(?!\[)|^export TF_MEMORY_")
DEMO = "tf-memory demo tenants/"
RUN = {"python", "sh", "console"}
NOT_CODE = {"text", "json", "yaml", "toml", "ini", "sql", "crontab"}
LOCAL_TOOLS = ("cat", "cut", "grep", "head", "mv", "sed", "sort", "tail", "tee", "wc")
"""All that a shell example may start besides us, so that none can reach another machine."""
RUN_BLOCKS = """
    import ast, asyncio, os, sys

    names = {"__name__": "__main__", "__file__": os.path.abspath("example.py")}
    with asyncio.Runner() as runner:
        for block in sys.argv[2:]:
            code = compile(block, sys.argv[1], "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if waiting := eval(code, names):
                runner.run(waiting)
"""


def blocks(page, language):
    """Each starts with as many empty lines as precede it, so that a traceback names its line."""
    text = page.read_text()
    found = re.finditer(rf"^```(?:{language})\n(.*?)^```", text, re.S | re.M)
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in found]


def commands(page):
    """The lines that use our program, each with the output that a `console` block shows."""
    for block in blocks(page, "sh"):
        lines = block.replace("\\\n", "").splitlines()
        yield from ((line, None) for line in lines if OURS.search(line))
    for block in blocks(page, "console"):
        for part in re.split(r"^\$ ", block, flags=re.M)[1:]:
            line, _, shown = part.partition("\n")
            if OURS.search(line):
                yield line, shown


def pages_with(examples):
    pages = [page for page in PAGES if list(examples(page))]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture
def local(request, tmp_path, monkeypatch):
    """Turns the URLs of an example into those of our own servers. No other host is allowed."""
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "TRIGGERFISH_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "home"))

    def ours(url):
        return url[0] if url[1] == "memory" else request.getfixturevalue(SERVERS[url[1]])

    return lambda example: re.sub(r"""(\w+)://[^\s"')]*""", ours, example)


@pages_with(lambda page: blocks(page, "python"))
async def test_the_python_examples_run(page, local, tmp_path):
    async with tf_memory.open("tenants/") as store:
        await store.tenant("acme").workflow("sync").set("lock:sync", True)
    examples = [local(block) for block in blocks(page, "python")]
    tests = [block for block in examples if re.search(r"^import pytest", block, re.M)]
    run = python(RUN_BLOCKS, page, *examples)
    _, errors = run.communicate()
    assert (run.returncode, errors) == (0, ""), errors
    for number, block in enumerate(tests):
        (tmp_path / f"test_{number}.py").write_text(block)
    if tests:
        done = subprocess.run([sys.executable, "-m", "pytest"], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout


@pages_with(commands)
def test_the_shell_examples_run(page, local, tmp_path):
    if DEMO not in page.read_text():
        subprocess.run([sys.executable, "-m", "tf_memory_console", *DEMO.split()[1:]], check=True)
    os.mkdir("bin")
    for tool in LOCAL_TOOLS:
        os.symlink(shutil.which(tool), f"bin/{tool}")
    prelude = [
        f"set -o pipefail; PATH={shlex.quote(str(tmp_path / 'bin'))}",
        f'tf-memory() {{ {shlex.quote(sys.executable)} -m tf_memory_console "$@"; }}',
    ]
    for line, shown in commands(page):
        line = local(line)
        if line.startswith("export "):
            prelude.append(line)
            continue
        script = "\n".join([*prelude, line])
        done = subprocess.run(["bash", "-c", script], input="", capture_output=True, text=True)
        assert "Error" not in done.stderr, f"{line}\n{done.stderr}"
        assert done.returncode <= bool(re.search(r"tf-memory (doctor|diff)", line)), line
        assert shown is None or done.stdout == shown, line


def test_the_readmes_cron_line_runs_its_script_in_a_bare_environment(tmp_path):
    clone, readme = tmp_path / "my clone", ROOT / "README.md"
    clone.mkdir()
    (clone / ".venv").symlink_to(sys.prefix)
    (clone / "sync_orders.py").write_text(blocks(readme, "python")[0])
    [echo] = [block for block in blocks(readme, "sh") if "* * * *" in block]
    job = subprocess.check_output(["sh", "-c", echo], cwd=clone, text=True).split(maxsplit=5)[5]
    bare = {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path)}
    subprocess.run(["sh", "-c", job], cwd=tmp_path, env=bare, check=True)
    assert (clone / "sync_orders.log").read_text() == "Finished run 1\n"
    assert (clone / "state/acme.db").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_example_escapes_by_its_fence(page):
    fences = re.findall(r"^( *)```(.*)", page.read_text(), re.M)
    assert not any(indent for indent, _ in fences)
    assert {language for _, language in fences[::2]} <= RUN | NOT_CODE


def test_every_name_in_the_docs_is_there_after_a_plain_import():
    text = "".join(page.read_text() for page in PAGES if page.name != "CHANGELOG.md")
    script = """
        import pkgutil, sys, tf_memory

        for name in sys.argv[1:]:
            if name.split(".")[1] in ("integrations", "testing"):  # these need an extra
                pkgutil.resolve_name(name)
            else:
                eval(name)
    """
    output_of(python(script, *sorted({*re.findall(r"`(tf_memory(?:\.\w+)+)[`(]", text)})))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_leads_to_every_page():
    linked = {ROOT / path for path in re.findall(r"\]\(([^)#]+)", PAGES[0].read_text())}
    assert set(PAGES[1:]) <= linked


def test_the_pages_that_the_source_names_are_there():
    folders = ("core", "tf_memory_console", "tests", "benchmarks", "scripts")
    files = [file for name in folders for file in (ROOT / name).rglob("*.*")]
    text = "".join(file.read_text() for file in files if file.suffix in (".py", ".sql"))
    assert {ROOT / path for path in re.findall(r"docs/[\w/-]+\.md", text)} <= set(PAGES)


def test_the_reference_lists_every_command():
    section = (ROOT / "docs/reference/command-line.md").read_text().partition("\n## ")[0]
    assert set(program.list_commands(click.Context(program))) <= {*re.findall(r"`(\w+)`", section)}
