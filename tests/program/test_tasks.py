"""`drover tasks`, through real scripts. Each script asserts what it sees."""

import html
import os
import signal
import textwrap

import numpy as np
import pytest
from harness import (
    DROVER,
    MPIEXEC,
    OPEN_MPI,
    ROOT,
    alive,
    command,
    descendants,
    emulated_gpus,
    finish,
    rank_pids,
    run,
    started,
    stored_summary,
    table,
    wait_for,
)
from scripts import WITH_PACKAGE

PYTHON = os.environ.get("DROVER_PYTHON", "python3")
PREAMBLE = """
import contextlib, os, pathlib, socket, sys, time
import drover
from drover import get, put, remote, wait

HERE = pathlib.Path(__file__).parent

@contextlib.contextmanager
def raises(kind, words=""):
    try:
        yield
    except kind as error:
        assert words in f"{error} {error.__cause__}", (error, error.__cause__)
    else:
        raise AssertionError(f"no {kind}")

def until(name):
    while not (HERE / name).exists():
        time.sleep(0.005)

def is_first(name):
    try:
        (HERE / name).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True

@remote
def echo(x=None):
    return x
"""


def script(folder, text):
    (folder / "script.py").write_text(PREAMBLE + textwrap.dedent(text))
    return [PYTHON, str(folder / "script.py")]


def job(folder, text, *flags, ranks=None):
    words = ("--out", folder / "out", "--cpus", 2, *flags, "--", *script(folder, text))
    return command("tasks", *words, ranks=ranks)


def tasks(folder, text, *flags, ranks=None, status=0, env=None):
    return run(job(folder, text, *flags, ranks=ranks), status, env=WITH_PACKAGE | (env or {}))


def on_hosts(folder, text, *flags):
    if not OPEN_MPI:
        pytest.skip("MPICH over TCP hangs in MPI_Finalize")
    argv = [str(ROOT / "tests/support/hosts.sh"), "1 1 1", *job(folder, text, "--cpus", 1, *flags)]
    result = run(argv, None, env=WITH_PACKAGE)
    if result.status == 77:
        pytest.skip(result.stderr)
    assert result.status == 0, result.stderr
    return result


@pytest.mark.parametrize("ranks", [None, 3])
def test_futures_are_arguments_and_the_script_runs_once(tmp_path, ranks):
    text = """
    @remote
    def add(a, b=0):
        return a + b

    futures = [add.remote(i, b=i) for i in range(500)]
    total = futures[0]
    for future in futures[1:]:
        total = add.remote(total, b=future)
    print("total", get(total))
    assert get(futures) == list(range(0, 1000, 2))
    assert get(get(echo.remote([put(7)]))) == [7]  # One within a list stays a future.
    """
    result = tasks(tmp_path, text, ranks=ranks)
    assert result.stdout.count("total 249500") == 1
    assert (result.summary["tasks"], result.summary["tasks_failed"]) == (1000, 0)
    assert table(tmp_path / "out", "tasks")["tasks"].sum() == 1000


def test_wait_gives_those_that_are_ready_and_time_limits_hold(tmp_path):
    text = """
    slow, quick = remote(until).remote("go"), echo.remote(1)
    assert wait([slow, quick]) == ([quick], [slow])
    assert wait([slow, quick], count=2, timeout=0.05) == ([quick], [slow])
    with raises(TimeoutError):
        get(slow, timeout=0.05)
    (HERE / "go").touch()
    assert wait([slow, quick], count=2) == ([slow, quick], [])
    """
    tasks(tmp_path, text)


def test_tasks_wait_for_their_own_tasks_on_one_cpu(tmp_path):
    text = """
    @remote
    def fibonacci(n):
        return n if n < 2 else sum(get([fibonacci.remote(n - 1), fibonacci.remote(n - 2)]))

    assert get(fibonacci.remote(9)) == 34
    """
    assert tasks(tmp_path, text, "--cpus", 1).summary["tasks"] == 109


def test_a_brief_task_is_not_stuck_behind_one_that_waits_for_it(tmp_path):
    text = """
    @remote
    def step(kind):
        if kind == "wait":
            until("go")
        if kind == "go":
            (HERE / "go").touch()

    get([step.remote("") for _ in range(300)])
    get([step.remote(kind) for kind in ["", "wait", "", "go"] + [""] * 50])
    """
    tasks(tmp_path, text)


@pytest.mark.parametrize("seed", range(3))
def test_a_random_graph_gives_what_plain_calls_do_within_the_memory_limit(tmp_path, seed):
    text = f"""
    import random, numpy as np

    def mix(size, *inputs):
        return np.arange(size) * (1 + sum(int(x.sum()) for x in inputs) % 1009)

    random.seed({seed})
    task, pairs = remote(mix), []
    for _ in range(400):
        size = random.choice([1, 900, 2000, 40_000])
        inputs = random.sample(pairs, min(len(pairs), random.randrange(4)))
        futures, values = [f for f, _ in inputs], [v for _, v in inputs]
        pairs.append((task.remote(size, *futures), mix(size, *values)))
        if len(pairs) > 12:
            future, value = pairs.pop(random.randrange(len(pairs)))
            assert np.array_equal(get(future), value)
    """
    summary = (tasks if seed else on_hosts)(tmp_path, text, "--max-store-memory", "1MiB").summary
    assert summary["bytes_spilled"] > 0 and summary["peak_store_bytes"] <= 2**20 * summary["hosts"]


def test_an_actor_keeps_state_and_order_and_ends_with_its_last_handle(tmp_path):
    text = """
    @remote
    class Log:
        def __init__(self, first): self.seen = [first]
        def add(self, x): self.seen.append(x)
        def read(self): return self.seen, os.getpid()

    @remote
    def add_through(log, x):
        get(log.add.remote(x))

    log = Log.remote(echo.remote("first"))
    log.add.remote(remote(lambda: until("go") or "late").remote())
    for i in range(200):
        log.add.remote(i)
    (HERE / "go").touch()
    get(log.read.remote())
    get(add_through.remote(log, "last"))
    seen, pid = get(log.read.remote())
    assert seen == ["first", "late", *range(200), "last"]
    with raises(AttributeError, "no method 'missing'"):
        log.missing
    del log
    while os.path.exists(f"/proc/{pid}/cwd"):
        time.sleep(0.01)
    """
    assert tasks(tmp_path, text).summary["actors"] == 1


def test_an_exception_comes_with_its_traceback_and_passes_to_dependents(tmp_path):
    text = """
    import pickle, threading

    class Odd(Exception):
        def __init__(self, a, b): super().__init__(a)

    @remote
    def fail(kind):
        if kind == "key": return {}["absent"]
        if kind == "odd": raise Odd("strange", 2)
        if kind == "exit": sys.exit(0)
        return threading.Lock()

    with raises(KeyError, 'return {}["absent"]'):
        get(echo.remote(fail.remote("key")))
    with raises(drover.TaskError, "strange"):
        get(fail.remote("odd"))
    with raises(drover.TaskError, "SystemExit"):
        get(fail.remote("exit"))
    with raises(pickle.PicklingError, "the result of fail"):
        get(fail.remote("lock"))

    lock = threading.Lock()
    with raises(pickle.PicklingError, "the function <lambda>"):
        remote(lambda: lock).remote()
    with raises(pickle.PicklingError, "the arguments of echo"):
        echo.remote(lock)
    for need in dict(cpus=3), dict(gpus=1):
        with raises(ValueError, "hosts have cpus=2 and gpus=0"):
            echo.options(**need).remote()
    with raises(TypeError, "echo.remote"):
        echo(1)
    """
    assert tasks(tmp_path, text, "--device", "cpu").summary["tasks_failed"] == 5


def test_a_dead_task_is_run_again_and_a_dead_actor_is_named(tmp_path):
    text = """
    @remote(retries=2)
    def die(*marks):
        if any(map(is_first, marks)):
            os.kill(os.getpid(), 9)
        return "lived"

    assert get(die.remote("a", "b")) == "lived"
    with raises(drover.TaskDiedError, "the last of 3 tries"):
        get(die.remote("c", "d", "e"))

    @remote
    class Fragile:
        def __init__(self, x=1): 1 / x
        def drop(self): os._exit(3)
        def ping(self): return 1

    one, two = Fragile.remote(), Fragile.remote()
    for call in [one.drop.remote(), one.ping.remote()]:
        with raises(drover.ActorDiedError, "the actor Fragile died"):
            get(call)
    drover.kill(two)
    with raises(drover.ActorDiedError, "Fragile was killed"):
        get(two.ping.remote())
    with raises(ZeroDivisionError):
        get(Fragile.remote(0).ping.remote())
    """
    assert tasks(tmp_path, text).summary["retries"] == 4


def test_tasks_get_the_gpus_that_they_ask_for_emulated(tmp_path):
    text = """
    def visible():
        return set(filter(None, os.environ["CUDA_VISIBLE_DEVICES"].split(",")))

    @remote(gpus=1)
    class Holder:
        def see(self): return visible()

    holders = [Holder.remote(), *(Holder.options(gpus=0.5).remote() for _ in "ab")]
    whole, half, other_half = get([holder.see.remote() for holder in holders])
    two = get(remote(visible, gpus=2).remote())
    assert half == other_half and len(two) == 2 and len(whole | half | two) == 4
    assert get(remote(visible).remote()) == set()
    """
    assert tasks(tmp_path, text, env=emulated_gpus()).summary["gpus"] == 4


def test_arrays_are_mapped_and_a_reader_cannot_change_them_for_others(tmp_path):
    text = """
    import numpy as np

    @remote
    def spoil(x):
        start = x.ctypes.data
        for line in open("/proc/self/maps"):
            low, high = (int(end, 16) for end in line.split()[0].split("-"))
            if low <= start < high:
                total, x[:] = x.sum(), 0
                return total, "memfd" in line

    shared = put(np.ones(1 << 20))
    assert get([spoil.remote(shared) for _ in range(4)]) == [(1 << 20, True)] * 4
    kept = get(shared)
    del shared
    for i in range(40):  # The room of each is used again, but not while an array is on it.
        assert get(echo.remote(np.full(1 << 20, i)))[-1] == i
    assert kept.sum() == 1 << 20
    """
    summary = tasks(tmp_path, text).summary
    assert summary["peak_store_bytes"] < 8 * 2**23 and summary["bytes_spilled"] == 0


def test_tasks_go_to_their_arguments_and_values_go_once_to_each_host(tmp_path):
    text = """
    import numpy as np

    @remote
    def make(i, shared):
        (HERE / f"at{i}").touch()
        for other in range(3):
            until(f"at{other}")
        return socket.gethostname(), np.full(1 << 17, i) + shared

    @remote
    def use(made, shared):
        return socket.gethostname() == made[0], (made[1] - shared).mean()

    shared = put(np.arange(1 << 17))
    made = [make.remote(i, shared) for i in range(3)]
    wait(made, 3)
    assert [get(use.remote(each, shared)) for each in made] == [(True, i) for i in range(3)]
    """
    summary = on_hosts(tmp_path, text).summary
    assert summary["hosts"] == 3 and 2 * 2**20 < summary["bytes_copied"] < 2.1 * 2**20


def test_the_executor_is_a_concurrent_futures_executor(tmp_path):
    text = """
    import concurrent.futures as cf

    with drover.Executor(max_workers=1) as pool:
        assert isinstance(pool, cf.Executor)
        held, dropped = pool.submit(until, "go"), pool.submit(is_first, "ran")
        assert dropped.cancel()
        (HERE / "go").touch()
    assert held.done() and not (HERE / "ran").exists()
    with raises(RuntimeError, "after shutdown"):
        pool.submit(abs, 1)
    with drover.Executor() as pool:
        assert list(pool.map(pow, range(99), [2] * 99, chunksize=7)) == [i * i for i in range(99)]
        futures = [pool.submit(int, text, base=2) for text in ("10", "11", "x")]
        assert len(list(cf.as_completed(futures))) == 3
        assert futures[1].result() == 3 and isinstance(futures[2].exception(), ValueError)
    """
    tasks(tmp_path, text)


SHUFFLE = """
import collections, random

def mapper(item):
    if item % 5 == 2 and is_first(f"mapped{item}"):
        os.kill(os.getpid(), 9)
    draw = random.Random(item).randrange
    for i in range(3000):
        key = draw(400)
        yield (str(key), key, (key, None))[key % 3], f"{item}.{i} "

def join(key, values):
    if key == 1 and len(values) > 30 and is_first("joined"):
        os.kill(os.getpid(), 9)
    return "".join(values)

found = [drover.map_reduce(range(12), mapper, join, combiner) for combiner in (None, join)]
wanted = collections.defaultdict(str)
for item in range(12):
    for key, value in mapper(item):
        wanted[key] += value
assert found == [wanted, wanted]
assert drover.map_reduce([], mapper, join) == {}
with raises(TypeError, "(key, value)"):
    drover.map_reduce(["ab"], str.split, join)
"""


@pytest.mark.parametrize("launch", [tasks, on_hosts])
def test_map_reduce_is_right_and_in_order_while_it_spills_and_processes_die(tmp_path, launch):
    summary = launch(tmp_path, SHUFFLE, "--max-store-memory", "64KiB").summary
    assert summary["retries"] == 3 and summary["bytes_spilled"] > 0


def test_map_reduce_splits_what_is_too_large_for_one_task(tmp_path):
    text = """
    def mapper(item):
        for i in range(60):
            yield i, bytes([item]) * 1_500_000

    found = drover.map_reduce([0, 1], mapper, lambda _, got: [x[-1] for x in got], partitions=1)
    assert found == dict.fromkeys(range(60), [0, 1])
    """
    assert tasks(tmp_path, text, "--max-store-memory", "16MiB").summary["bytes_spilled"] > 2e8


def test_stop_iteration_in_a_users_function_is_no_quiet_end(tmp_path):
    text = """
    def first(rows):
        return [(next(iter(rows)), 1)]

    with raises(RuntimeError, "StopIteration"):
        drover.map_reduce([[1], []] * 40, first, lambda key, values: sum(values))
    with drover.Executor() as pool, raises((RuntimeError, StopIteration)):
        list(pool.map(first, [[1], [], [3]], chunksize=3))
    """
    tasks(tmp_path, text)


def test_tasks_see_the_scripts_settings_and_leave_its_classes_alone(tmp_path):
    text = """
    os.environ["SETTING"], SCALE = "on", 1

    class Result:
        def scale(self): return SCALE

    @remote
    class Actor:
        LIMIT = 4
        def limit(self): return Actor.LIMIT

    look = remote(lambda: (os.environ["SETTING"], sys.argv, Result()))
    setting, argv, result = get(look.remote())
    SCALE = 10
    assert (setting, argv, type(result), Result().scale()) == ("on", sys.argv, Result, 10)
    assert get(Actor.remote().limit.remote()) == 4
    """
    tasks(tmp_path, text)


def test_an_actor_is_not_kept_by_an_old_function_and_may_die_with_its_own_handle(tmp_path):
    text = """
    @remote(cpus=1)
    class Holder:
        def keep(self, handle): self.handle = handle
        def pid(self): return os.getpid()

    def use(holder):
        return get(remote(lambda: get(holder.pid.remote())).remote())

    assert len({use(Holder.remote()) for _ in range(3)}) == 3
    holder = Holder.remote()
    get(holder.keep.remote(holder))
    pid = get(holder.pid.remote())
    del holder
    get(echo.remote())
    os.kill(pid, 9)
    assert get(echo.options(cpus=2).remote(1)) == 1
    """
    tasks(tmp_path, text)


def test_an_interrupted_get_can_be_repeated_or_says_that_it_cannot(tmp_path):
    text = """
    import signal

    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for attempt in range(30):
        futures = [echo.remote(i) for i in range(1000)]
        with contextlib.suppress(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.0003 * (30 - attempt))
            get(futures)
            time.sleep(600)
        try:
            assert get(futures) == list(range(1000))
        except ConnectionError as error:
            sys.exit("an interruption" not in str(error))
    """
    tasks(tmp_path, text)


def test_the_executor_stores_a_function_once_and_breaks_when_the_job_does(tmp_path):
    text = """
    TABLE = bytes(1 << 20)
    with drover.Executor() as pool:
        assert sum(pool.map(lambda i: TABLE[i], range(100))) == 0
    """
    assert tasks(tmp_path, text).summary["peak_store_bytes"] < 2**21
    text = """
    import concurrent.futures
    with raises(concurrent.futures.BrokenExecutor):
        drover.Executor().submit(lambda: os.kill(os.getppid(), 9) or time.sleep(600)).result()
    """
    run(script(tmp_path, text), env=WITH_PACKAGE | {"DROVER": DROVER})


def test_launch_runs_a_killed_script_again_but_not_one_that_failed(tmp_path):
    text = """
    print("began")
    if is_first("killed"):
        os.kill(os.getpid(), 9)
    sys.exit(3)
    """
    argv = command("launch", "-n", 2, "--", *job(tmp_path, text)[1:])
    result = run(argv, 1, env=WITH_PACKAGE | {"DROVER_MPIRUN": MPIEXEC})
    assert result.stdout.count("began") == 2 and result.summary["script_failed"]


def test_a_deadlock_is_named(tmp_path):
    text = """
    @remote(cpus=2)
    class Greedy:
        def ping(self): pass

    greedy = Greedy.remote()
    get(greedy.ping.remote())
    get(echo.remote())
    """
    result = tasks(tmp_path, text, "--stall-timeout", 1, status=1)
    assert "echo needs cpus=1 and gpus=0, which actors or waiting tasks hold" in result.error


LINGERS = """
import subprocess

@remote
def linger():
    subprocess.Popen(["sleep", "600"])
    (HERE / "running").touch()
    time.sleep(600)

future = linger.remote()
until("end")
"""


@pytest.mark.parametrize("how", ["ends", "script killed", "rank killed", "interrupted", "no job"])
def test_nothing_outlives_the_script(tmp_path, how):
    argv = script(tmp_path, LINGERS) if how == "no job" else job(tmp_path, LINGERS, ranks=2)
    with started(argv, env=WITH_PACKAGE | {"DROVER": DROVER, "TMPDIR": str(tmp_path)}) as process:
        wait_for((tmp_path / "running").exists)
        everything = descendants(process.pid)
        if how == "ends":
            (tmp_path / "end").touch()
            assert "the script ended before 1 task had" in finish(process, 0).stderr
        elif how == "script killed":
            os.kill(descendants(rank_pids(process)[0])[0], 9)
            assert "the script" in finish(process, 1).error
        elif how == "interrupted":
            os.kill(rank_pids(process)[0], signal.SIGUSR1)
            finish(process, None)
            assert stored_summary(tmp_path / "out")["status"] == "interrupted"
        else:
            os.kill(process.pid if how == "no job" else rank_pids(process)[0], 9)
            assert finish(process, None).status != 0
    wait_for(lambda: not any(map(alive, everything)))


def test_python_alone_runs_tasks_on_the_local_cores(tmp_path):
    argv = script(
        tmp_path, "print(get(echo.remote(5)), get(remote(os.getpid).remote()) != os.getpid())"
    )
    assert run(argv, env=WITH_PACKAGE | {"DROVER": DROVER}).stdout == "5 True\n"


def test_the_report_draws_the_tasks_and_keeps_their_names_as_text(tmp_path):
    text = """
    get([echo.options(name="<b>&x").remote() for _ in range(3)])
    drover.report(loss=0.25)
    """
    assert tasks(tmp_path, text).summary["logged"] == {"loss": 0.25}
    for folder in tmp_path / "out", ROOT / "tests/fixtures/format-2/tasks":
        run(command("report", folder, "--out", tmp_path / "page.html"))
        page = (tmp_path / "page.html").read_text()
        assert "<b>&x" in html.unescape(page) and "<b>&x" not in page and "<rect" in page
        assert "3 tasks in" in run(command("inspect", folder)).stdout
    assert "--overwrite" in tasks(tmp_path, text, status=2).error


def test_a_sweep_tunes_any_command_and_halves_the_bad_trials(tmp_path):
    text = """
    x = float(sys.argv[sys.argv.index("--x") + 1])
    for step in range(1, 10):
        (HERE / f"{x}").write_text(str(step))
        drover.report(step / 9, loss=(x - 2) ** 2 + 1 / step)
    """
    space = ("--grid", "x=2,1.5,3,4,5,6", "--halving", 3)
    argv = command("sweep", "--out", tmp_path / "out", *space, "--", *script(tmp_path, text))
    result = run(argv, env=WITH_PACKAGE)
    assert result.summary["best_flags"] == {"x": 2} and result.summary["stopped"] == 5
    reached = [int((tmp_path / f"{x}").read_text()) for x in (2.0, 5.0)]
    assert reached == [9, 1]


def example(folder, name, *arguments, python=PYTHON):
    words = (python, ROOT / "docs/examples" / name, *arguments)
    argv = command("tasks", "--out", folder / "out", "--", *words, ranks=3)
    return run(argv, env=WITH_PACKAGE, cwd=folder)


def test_the_word_count_example(tmp_path):
    words = np.random.default_rng(0).zipf(1.5, 30_000).astype(str)
    for i, part in enumerate(np.split(words, 3)):
        lines = (" ".join(line) + "é\n" for line in part.reshape(-1, 10))
        (tmp_path / f"{i}.txt").write_text("".join(lines))
    all_words = np.array("".join(path.read_text() for path in tmp_path.glob("*.txt")).split())
    distinct, counts = np.unique(all_words, return_counts=True)
    printed = example(tmp_path, "word_count.py", "--piece", 1001, "0.txt", "1.txt", "2.txt").stdout
    assert printed.startswith(f"30000 words, {len(distinct)} distinct\n{counts.max()} 1\n")


def test_the_preprocessing_example_gives_files_to_train_on(tmp_path):
    example(tmp_path, "preprocess.py", "features")
    argv = command("train", "--data", tmp_path / "features", "--out", tmp_path / "model", ranks=3)
    assert run([*argv, "--test-split", "0.2"]).summary["test_accuracy"] > 0.95


def test_the_parameter_server_example_learns(tmp_path):
    python = os.environ.get("TORCH_PYTHON") or pytest.skip("needs PyTorch")
    summary = example(tmp_path, "actor_server.py", python=python).summary
    assert summary["logged"]["accuracy"] > 0.95
