"""Threads, signals, forks and exits."""

import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import tarry


def output_of(program):
    command = [sys.executable, "-c", "import tarry\n" + textwrap.dedent(program)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def test_threads_share_tensors_streams_and_captures():
    shared = tarry.arange(8) * 2
    stream = tarry.Stream()
    captured = tarry.capture(lambda x, y: tarry.sum(x + y))

    def work(number):
        with stream:
            y = shared + number
        return captured(shared, y).item()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(200))) == [112 + 8 * number for number in range(200)]


def test_forked_workers_draw_their_own_numbers_unless_seeded():
    program = """
    import os
    def in_children():
        for _ in range(2):
            if os.fork() == 0:
                print(tarry.random.randint(0, 2**62).item(), flush=True)
                os._exit(0)
            os.wait()
    tarry.random.uniform().item()
    in_children()
    tarry.random.seed(1)
    in_children()
    """
    first, second, *seeded = output_of(program)
    assert first != second
    assert seeded[0] == seeded[1]


def test_evaluation_in_the_background():
    evaluation = tarry.eval_async([tarry.arange(3) + 1])
    assert evaluation.wait()[0].tolist() == [1, 2, 3]
    assert evaluation.ready()


# Work that takes as long as it has layers, and a thread that presses Ctrl-C once it has begun.
LONG_RUN = """
import os, signal, threading, time
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
def layers(count, size=500):
    x, w = tarry.ones((size, size)), tarry.copy(tarry.eye(size))
    tarry.eval(w)
    for _ in range(count):
        x = x.T @ w
    return x
def press(times):
    allocations = tarry.stats().allocations
    def wait_and_press():
        while tarry.stats().allocations < allocations + 3:
            time.sleep(0.001)
        for _ in range(times):
            if finished.is_set():
                break
            os.kill(os.getpid(), signal.SIGINT)
            finished.wait(2)
    threading.Thread(target=wait_and_press, daemon=True).start()
finished = threading.Event()
"""


def test_ctrl_c_loses_nothing():
    """The thread could not press it if the run kept the GIL."""
    program = """
y = layers(300)
press(1)
try:
    tarry.eval(y)
    print("the run was over first")
except KeyboardInterrupt:
    print(y.sum().item())
del y
print(tarry.stats().bytes_live)
"""
    assert output_of(LONG_RUN + program) == ["250000.0", "0"]


def test_ctrl_c_twice_stops_a_long_flush():
    program = """
x = tarry.arange(3) + 1
y = layers(3000, size=1500)
press(1000)
try:
    tarry.eval(y)
except KeyboardInterrupt:
    finished.set()
try:
    y[0, 0].item()
except ValueError as error:
    print("interrupted" in str(error), tarry.stats().kernels_launched < 3000, x.sum().item())
"""
    assert output_of(LONG_RUN + program) == ["True", "True", "6"]


def test_a_fork_can_go_on():
    program = """
    import multiprocessing, warnings
    warnings.simplefilter("ignore")
    x = tarry.arange(1_000_000) * 2
    def total(number):
        return (x + number).sum()
    print(total(0).item())
    with multiprocessing.get_context("fork").Pool(2) as pool:
        print(*(each.item() for each in pool.map(total, [1, 2])))
    """
    assert output_of(program) == ["999999000000", "1000000000000", "1000001000000"]


def test_python_exits_with_work_in_flight():
    program = """
    import numpy, threading
    started = threading.Event()
    def work():
        while True:
            tarry.eval(tarry.exp(tarry.from_dlpack(numpy.ones(100_000), copy=False)))
            started.set()
    threading.Thread(target=work, daemon=True).start()
    started.wait()
    tarry.eval_async(tarry.exp(tarry.from_dlpack(numpy.ones(1_000_000), copy=False)))
    pending = tarry.ones(3) + 1
    """
    for _ in range(3):
        assert output_of(program) == []


def test_the_log_reaches_python():
    program = """
    tarry.set_log_callback(lambda level, message: print(level), "debug")
    tarry.eval(tarry.arange(3) + 1)
    """
    assert "debug" in output_of(program)


def test_ctrl_c_stops_a_wait_and_the_work_goes_on():
    program = """
evaluation = tarry.eval_async(layers(3000, size=1500))
press(1)
try:
    evaluation.wait()
except KeyboardInterrupt:
    print(evaluation.ready())
"""
    assert output_of(LONG_RUN + program) == ["False"]


def test_save_works_once_a_subinterpreter_has_existed(tmp_path):
    program = f"""
    try:
        import _interpreters as interpreters
    except ImportError:
        import _xxsubinterpreters as interpreters
    interpreters.destroy(interpreters.create())
    tarry.save("{tmp_path}/a.safetensors", {{"x": tarry.arange(3) + 1}})
    print(*tarry.load("{tmp_path}/a.safetensors")["x"].tolist())
    print(tarry.eval_async(tarry.ones(1) + 1).wait()[0].item())
    """
    assert output_of(program) == ["1", "2", "3", "2.0"]


def test_names_of_generated_code_stop_being_kept():
    program = """
    import json
    def file_of(name):
        result = eval(compile("tarry.ones(2) + 1", name, "eval"))
        return json.loads(tarry.explain(result).json())["ops"][-1]["file"]
    for number in range(20):
        last = file_of(f"<{number:0100000}>")
    print(last, file_of("model.py"))
    """
    assert output_of(program) == ["<generated", "code>", "model.py"]
