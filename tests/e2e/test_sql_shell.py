"""The `streamlake sql` shell, typed at through a pseudo-terminal."""

import os
import select
import signal
import stat
import subprocess

import pytest

from harness import BINARY, problem_of, run, wait_until

PROMPT = "streamlake> "
UP, LEFT, CTRL_C, CTRL_D = "\x1b[A", "\x1b[D", "\x03", "\x04"
ENDLESS = "select count(*) from range(100000000000000) t(i) where hash(i) = 1;"


class Terminal:
    def __init__(self, server, home):
        self.keyboard, terminal = os.openpty()
        self.screen = b""
        # setsid makes the terminal the shell's own, so that Ctrl-C becomes a signal.
        self.process = subprocess.Popen(
            ["setsid", "--ctty", BINARY, "sql", "--server", server.url, "--format", "csv"],
            stdin=terminal,
            stdout=terminal,
            stderr=terminal,
            env={"HOME": str(home), "TERM": "xterm"},
        )
        os.close(terminal)
        self.expect(PROMPT)

    def expect(self, text):
        """Returns what was shown before it."""

        def is_shown():
            while select.select([self.keyboard], [], [], 0)[0]:
                self.screen += os.read(self.keyboard, 65536)
            return text.encode() in self.screen

        wait_until(is_shown, repr(text))
        before, self.screen = self.screen.split(text.encode(), 1)
        return before.decode()

    def type(self, keys, then=PROMPT):
        os.write(self.keyboard, keys.encode())
        return self.expect(then)

    def leave(self, keys):
        os.write(self.keyboard, keys.encode())
        return self.process.wait(60)


@pytest.fixture
def open_terminal(server, tmp_path):
    terminals = []

    def start():
        terminals.append(Terminal(server, tmp_path))
        return terminals[-1]

    yield start
    for terminal in terminals:
        terminal.process.kill()
        terminal.process.wait()
        os.close(terminal.keyboard)


def test_editing_several_lines_and_history(open_terminal, tmp_path):
    terminal = open_terminal()
    terminal.type("select\t'é' || -- not the end;\n", then="-> ")
    assert "a\r\né42\r\n" in terminal.type(f"6 * a;{LEFT}{LEFT}7 \n")
    assert "syntax error" in terminal.type("oops;\n")
    assert "a\r\né42\r\n" in terminal.type(f"{UP}{UP}\n")
    assert terminal.leave(CTRL_D) == 0

    assert stat.S_IMODE((tmp_path / ".streamlake_history").stat().st_mode) == 0o600
    terminal = open_terminal()
    assert "a\r\né42\r\n" in terminal.type(f"{UP}\n")
    assert terminal.leave("quit\n") == 0


def test_ctrl_c_drops_the_input_or_stops_the_statement(open_terminal):
    terminal = open_terminal()
    terminal.type("select 'never\n", then="-> ")
    terminal.type("ended", then="ended")
    terminal.type(CTRL_C)
    terminal.type(f"{ENDLESS} select 'not' || 'run';\n", then="running")
    shown = terminal.type(CTRL_C)
    assert "interrupted" in shown and "notrun" not in shown
    assert "a\r\n42\r\n" in terminal.type("select 6 * 7 a;\n")
    assert terminal.leave(CTRL_D) == 0


def test_ctrl_c_fails_a_script(server):
    command = [BINARY, "sql", "--server", server.url, "--format", "csv"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as process:
        try:
            process.stdin.write(b"select 1 a;")
            process.stdin.flush()
            assert process.stdout.readline() == b"a\n"
            process.send_signal(signal.SIGINT)
            _, errors = process.communicate(timeout=60)
        finally:
            process.kill()
    result = subprocess.CompletedProcess(command, process.returncode, b"", errors)
    assert problem_of(result) == "interrupted"


def test_prompts_follow_standard_error_when_it_is_no_terminal(server):
    keyboard, terminal = os.openpty()
    try:
        os.write(keyboard, b"select 'x'::int;\nselect 40\na;\n\x04")
        result = run("sql", "--format", "csv", "--server", server.url, input=None, stdin=terminal)
    finally:
        os.close(keyboard)
        os.close(terminal)
    assert (result.returncode, result.stdout) == (0, b"a\n40\n")
    assert PROMPT.encode() in result.stderr and b"Could not convert" in result.stderr
