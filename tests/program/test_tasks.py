"""Remote functions, actors, stored values and the Executor, through real scripts."""

import pytest
from harness import (
    DROVER,
    emulated_gpus,
    run,
    table,
)
from scripts import WITH_PACKAGE
from task_scripts import on_hosts, script, tasks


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


def test_a_task_that_gets_a_ready_value_keeps_its_cpu(tmp_path):
    text = """
    look, ready = remote(lambda futures: get(futures) and os.getpid()), put(bytes(1 << 16))
    assert len(set(get([look.remote([ready]) for _ in range(20)]))) == 1
    """
    tasks(tmp_path, text, "--cpus", 1)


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
