import json
import shutil

import onnx
import pytest
import tarry
from playwright.sync_api import expect, sync_playwright


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page with no network. It must ask for nothing else, and log no error."""
    context = browser.new_context(offline=True, viewport={"width": 1400, "height": 800})
    page = context.new_page()
    trouble = []
    page.on("pageerror", trouble.append)
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda request: request.is_navigation_request() or trouble.append(request.url))

    def open_page(html):
        (tmp_path / "page.html").write_text(html)
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield open_page
    context.close()
    assert not trouble


def test_from_line_to_op_to_kernel_and_back(show, layers):
    page = show(tarry.explain(layers(1)).html())
    details = page.locator("#details")
    page.locator("#list .row", has_text="hidden = tarry.tanh(x @ weights)").click()
    expect(page.locator("svg .op.chosen", has_text="tanh(")).to_be_in_viewport()
    details.locator(".row", has_text="tanh(").click()
    expect(details).to_contain_text("layer 0")
    details.locator("h3:text-is('Kernel') + .row").click()
    expect(page.locator("svg .kernel.chosen")).to_contain_text("matmul, tanh")
    page.click("#show-source")
    expect(page.locator("#viewer")).to_contain_text("define ")
    page.keyboard.press("Escape")
    details.locator(".row", has_text="hidden = ").click()
    expect(page.locator("#list .row.chosen")).to_contain_text("hidden = ")


def test_a_kernel_shows_its_schedule(show):
    x = tarry.asarray([[0.5] * 640] * 64)
    page = show(tarry.explain(tarry.exp(x[:, ::8] + 1)).html())
    page.locator("svg .op", has_text="exp(").click()
    details = page.locator("#details")
    details.locator("h3:text-is('Kernel') + .row").click()
    expect(details).to_contain_text("Vectorised along")
    expect(details).to_contain_text("Not contiguous vectors: a buffer is strided")
    expect(details.locator("pre.loops")).to_contain_text("= exp(b0[")
    details.locator(".row", has_text="strided loads").click()
    expect(details.locator("h2")).to_contain_text("%0 input")


def test_a_helpers_line_is_listed_for_each_caller(show):
    def dense(x):
        return tarry.sort(x @ x)

    with tarry.Profile() as profile:
        hidden = dense(tarry.asarray([[1.0, 2.0], [3.0, 4.0]]))
        tarry.eval(dense(hidden))
    page = show(profile.report().html())
    rows = page.locator("#list .row", has_text="return tarry.sort(x @ x)")
    expect(rows).to_have_count(2)
    caller = dense.__code__.co_firstlineno + 5
    expect(rows.last).to_contain_text(f"< {caller}")
    rows.last.click()
    expect(page.locator("#details pre").last).to_have_text("tarry.eval(dense(hidden))")
    expect(page.locator("svg .kernel", has_text=f"< test_page.py:{caller}")).to_have_count(2)


def test_each_kernel_is_drawn_round_its_ops_with_its_boundaries(show, layers):
    report = tarry.explain(layers(1))
    facts = json.loads(report.json())
    page = show(report.html())
    page.select_option("#detail", "ops")
    expect(page.locator(".kernel")).to_have_count(len(facts["kernels"]))
    for kernel, drawn in zip(facts["kernels"], page.locator(".kernel").all(), strict=True):
        ops = [facts["ops"][op] for op in kernel["ops"]]
        assert drawn.locator(".op:not(.read)").count() == sum(op["kind"] != "constant" for op in ops)
        assert drawn.bounding_box() == pytest.approx(drawn.locator("rect").first.bounding_box(), abs=1)
    page.locator(".boundary").first.click()
    expect(page.locator("#details")).to_contain_text(facts["boundaries"][0]["reason"])


def test_layers_fold_and_search_opens_the_right_one(show, layers):
    page = show(tarry.explain(layers(12)).html())
    expect(page.locator(".repeat")).to_have_count(1)
    expect(page.locator(".kernel", has_text="layer 7")).to_have_count(0)
    page.fill("#search", "layer 7 tanh")
    expect(page.locator("#matches")).to_have_text("1 of 1")
    expect(page.locator("svg .op.chosen")).to_be_in_viewport()
    expect(page.locator("svg .kernel.chosen")).to_contain_text("tanh")
    expect(page.locator("#details")).to_contain_text("layer 7")
    page.fill("#search", "layer 1 matmul")
    expect(page.locator("#matches")).to_have_text("1 of 1")
    page.fill("#search", "tanh")
    page.press("#search", "Enter")
    expect(page.locator("#matches")).to_have_text("2 of 12")
    page.fill("#search", "nothing like this")
    expect(page.locator("#matches")).to_have_text("no match")
    page.get_by_text("Unfold").click()
    page.get_by_text("Fold", exact=True).click()
    expect(page.get_by_text("Unfold")).to_be_visible()


def test_a_large_graph_is_laid_out_only_where_it_is_seen(show):
    x = tarry.asarray([1.0] * 2000)
    for length in range(1999, 999, -1):
        x = tarry.sort(tarry.exp(x[:length]) + 1)
    page = show(tarry.explain(tarry.tanh(x)).html())
    expect(page.locator(".kernel").first).to_be_in_viewport()
    page.fill("#search", "tanh")
    expect(page.locator("svg .op.chosen")).to_be_in_viewport()
    assert page.locator(".kernel").count() < 100


def test_a_trace_shows_each_graph(show, command, gpt2_trace):
    page = show(command("report", gpt2_trace, "--format", "html"))
    for index in range(page.locator("#graphs option").count()):
        page.select_option("#graphs", index=index)
        page.click("#tabs [value=kernels]")
        page.locator("#list .row").first.click()
        expect(page.locator("svg .kernel.chosen")).to_be_in_viewport()
        expect(page.locator("#details")).to_contain_text("GB/s")


def test_names_stay_text_in_a_notebook(show, awkward_report, awkward_name):
    frame = show(f"<meta charset=utf-8>{awkward_report._repr_html_()}").frames[1]
    frame.locator("svg .op", has_text="exp(").click()
    expect(frame.locator("#details dl")).to_contain_text(awkward_name)
    expect(frame.locator("#list .row")).to_contain_text(awkward_name)
    assert frame.evaluate("[window.ran, document.images.length]") == [None, 0]


def test_an_empty_report(show):
    expect(show(tarry.explain([]).html()).locator("body")).to_contain_text("Nothing to compute")


def test_a_models_nodes_stand_in_for_lines(show, command, tmp_path):
    graph = onnx.parser.parse_graph("g (float[8, 8] x) => (y) { h = MatMul(x, x) y = Tanh(h) }")
    graph.node[0].name, graph.node[1].name = "/z/MatMul", "/a/Tanh"
    onnx.save(onnx.helper.make_model(graph), tmp_path / "model.onnx")
    page = show(command("report", tmp_path / "model.onnx", "--format", "html"))
    expect(page.locator("#list h3")).to_have_text(["Nodes"])
    expect(page.locator("#list .row code")).to_have_text(["/z/MatMul", "/a/Tanh"])
    page.locator("#list .row", has_text="/a/Tanh").click()
    expect(page.locator("#details h2")).to_have_text("/a/Tanh")
    expect(page.locator("svg .op.chosen", has_text="tanh(")).to_be_in_viewport()
