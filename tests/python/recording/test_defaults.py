"""Options from files and the environment, and their completion in a shell."""

import os
import shutil
import subprocess

import pytest

PROGRAM = "def keep(): len('')\ndef drop(): pass\nkeep(), drop()"
PROJECT = '[tool.tracewick]\nc-calls = true\nexclude = ["drop"]\nmax_size = "1M"'


def test_flags_beat_the_environment_which_beats_the_file(record, write):
    write(PROJECT, "pyproject.toml")

    def seen(*options, **variables):
        trace = record(PROGRAM, *options, env={**os.environ, **variables})
        return [name for name in ("keep", "drop", "builtins.len") if trace.calls(name)]

    assert seen() == ["keep", "builtins.len"]
    assert seen(TRACEWICK_C_CALLS="0", TRACEWICK_EXCLUDE="keep,other") == ["drop"]
    assert seen("--no-c-calls", "--exclude", "other", TRACEWICK_C_CALLS="1") == ["keep", "drop"]


def test_trace_finds_the_file_above_and_its_paths_start_there(python, write, open_trace, tmp_path):
    write(
        '\ufeff[tool.tracewick]\r\ninclude = ["./lib"]\r\nguard-timeouts = true', "pyproject.toml"
    )
    write("def inside(): pass", "lib/module.py")
    python(
        """
        import os, tracewick
        from lib.module import inside
        def outside(): inside()
        os.chdir("lib")
        with tracewick.trace("../t.wick"):
            outside()
        """
    )
    assert [row["name"] for row in open_trace("t.wick").report["functions"]] == ["inside"]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("max-size = 'big'", "pyproject.toml: max-size: 'big' is not a size"),
        ("colour = 1", "pyproject.toml: colour: there is no such option"),
        ("shapes = 'yes'", "pyproject.toml: shapes: a switch takes true or false"),
        ("shapes = ", "pyproject.toml: Invalid value"),
    ],
)
def test_a_wrong_file(tracewick, write, content, complaint):
    write(f"[tool.tracewick]\n{content}\n", "pyproject.toml")
    assert complaint in tracewick("run", write(""), status=2).stderr


def test_a_wrong_default_does_not_stop_a_program_that_traces_itself(python):
    result = python(
        "import tracewick\nwith tracewick.trace() as recording: print(recording.path is None)",
        env={**os.environ, "TRACEWICK_BUDGET": "lots"},
    )
    assert result.stdout == "False\n" and "TRACEWICK_BUDGET: 'lots'" in result.stderr


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        ("re", ["report", "resume"]),
        ("run --max", ["--max-depth", "--max-size"]),
        ("run --gpu n", ["native"]),
        ("run --extras args,m", ["args,modules", "args,memory"]),
        ("status --w", ["--watch"]),
        ("report file", []),
    ],
)
def test_completion_in_bash(tracewick, words, offered):
    script = f"""
        eval "$(tracewick completion bash)"
        COMP_WORDS=(tracewick {words}); COMP_CWORD={len(words.split())}
        _tracewick; echo "${{COMPREPLY[@]}}"
    """
    path = f"{os.path.dirname(tracewick.executable)}:{os.environ['PATH']}"
    output = subprocess.check_output(["bash", "-c", script], env={"PATH": path}, text=True)
    assert output.split() == offered


FISH = "tracewick completion fish | source; complete -C 'tracewick %s'"


@pytest.mark.parametrize(
    ("shell", "script", "output"),
    [
        ("fish", FISH % "run --extras args,m", ["args,memory", "args,modules"]),
        ("fish", FISH % "pause --", ["--help"]),
        # Without compinit, as in a new user's shell.
        ("zsh", 'eval "$(tracewick completion zsh)"; echo $+_comps[tracewick]', ["1"]),
    ],
)
def test_completion_in_other_shells(tracewick, shell, script, output):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    path = f"{os.path.dirname(tracewick.executable)}:{os.environ['PATH']}"
    variables = {"PATH": path, "HOME": str(tracewick.folder)}
    result = subprocess.check_output([shell, "-c", script], env=variables, text=True)
    assert sorted(result.split()) == output
