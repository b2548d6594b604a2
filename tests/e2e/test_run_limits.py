"""What a jail may take of the machine, and what it may do with what it was handed."""

from harness.jail import python

GROW = python("""
    import time
    held = b"x" * (150 << 20)
    time.sleep(600)
""")


def test_too_many_processes_end_the_run(laptop):
    laptop.open()
    spawn = python("""
        import contextlib, os, time
        for _ in range(8):
            with contextlib.suppress(OSError):
                os.fork()
        time.sleep(600)
    """)
    assert "more processes" in laptop.run("--processes", 40, "sh", "-c", spawn, status=1).stderr
    assert laptop.run("grep", "Max processes", "/proc/self/limits").stdout.split()[2] != "unlimited"


def test_too_much_memory_ends_the_run_whether_processes_or_files_hold_it(laptop):
    laptop.open()
    for script in [f"{GROW} & {GROW}", "head -c 300M /dev/zero > /tmp/large; sleep 600"]:
        assert "more memory" in laptop.run("--memory", "250m", "sh", "-c", script, status=1).stderr


def test_redirected_files_cannot_be_opened_again(laptop):
    laptop.open()
    laptop.outside("""echo mine > ../in; echo earlier > ../out
        keygate run -- sh -c 'cat; echo theirs > /proc/self/fd/0; : > /proc/self/fd/1; echo last >&2' \\
            < ../in >> ../out 2>&1""")
    assert laptop.outside("cat ../in; head -n 3 ../out").split() == ["mine", "earlier", "mine", "last"]


def test_a_redirected_file_arrives_whole_and_what_was_not_read_is_left(laptop):
    laptop.open()
    laptop.outside("seq 300000 > ../in; keygate run cat < ../in > ../out; cmp ../in ../out")
    assert laptop.outside("{ keygate run -- sh -c 'read first'; head -n 1; } < ../in") == "2"


def test_the_terminals_answer_about_the_clipboard_arrives_empty(laptop):
    laptop.open()
    script = "stty -echo; echo ready; head -n 1 | cat -v"
    with laptop.terminal(laptop.program, "run", "--", "sh", "-c", script) as terminal:
        terminal.expect("ready")
        for piece in ["a\x1b]5", "2;c;c2Vj", "cmV0\x07b\x1b]11;rgb:0/0/0\x07\n"]:
            terminal.type(piece)
        assert terminal.expect(r"a\^.*?\r")[0] == "a^[]52;^Gb^[]11;rgb:0/0/0^G\r"
        terminal.wait()


def test_it_finds_the_users_terminal_description_and_the_folder_as_it_was_typed(laptop):
    laptop.open()
    laptop.outside("infocmp -x xterm-256color | sed 's/^xterm-256color|/madeup|/' | tic -x -o ~/.terminfo -")
    laptop.env["TERM"] = "madeup"
    shown = laptop.outside("ln -s project ../link; cd ../link; keygate run -- sh -c 'tput colors; pwd'")
    assert shown.split() == ["256", f"{laptop.folder}/link"]


def test_output_that_cannot_be_written_fails_the_run(laptop):
    laptop.open()
    said = laptop.execute(["sh", "-c", "touch ../out; keygate run echo lost 1< ../out"], status=1).stderr
    assert "cannot write the command's output" in said
