// The structured forms of Python's results: charts, data frames, JSON and images.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { Sandbox } from "@e2b/code-interpreter";

const sandbox = await Sandbox.create();
after(() => sandbox.kill());

async function results(code) {
  const execution = await sandbox.runCode(code, { timeoutMs: 200e3, requestTimeoutMs: 200e3 });
  assert.equal(execution.error, undefined);
  return execution.results;
}
const chart = async (code) => (await results(`${code}\nplt.show()`))[0].chart;
const rows = ({ elements }) => elements.map(Object.values);

await results("import datetime, pandas as pd, matplotlib.pyplot as plt; from PIL import Image");

test("lines, with their units, scales and gaps", async () => {
  const line = await chart(`
    plt.plot([1, 2], [10, float("nan")], label="speed"); plt.plot([1], [100]); plt.axhline(5)
    plt.title("Run"); plt.xlabel("Time (s)"); plt.yscale("log"); plt.xticks([1, 2], ["I", "II"])`);
  assert.deepEqual([line.type, line.title, line.x_unit, line.y_label], ["line", "Run", "s", null]);
  assert.deepEqual([line.x_scale, line.y_scale], ["linear", "log"]);
  assert.deepEqual([line.x_ticks, line.x_tick_labels], [[1, 2], ["I", "II"]]);
  assert.deepEqual(rows(line), [["speed", [[1, 10], [2, null]]], ["Line 1", [[1, 100]]]]);
});

test("dates and categories are not matplotlib's numbers", async () => {
  const mixed = await chart("plt.plot([datetime.date(2020, 1, 2)], ['low'])");
  assert.deepEqual([mixed.x_scale, mixed.y_scale], ["datetime", "categorical"]);
  assert.deepEqual(mixed.elements[0].points, [["2020-01-02T00:00:00", "low"]]);
  const monthly = await chart("pd.Series([3, 4], pd.date_range('2021', periods=2, freq='MS')).plot()");
  assert.deepEqual(monthly.elements[0].points[1], ["2021-02-01T00:00:00", 4]);
});

test("a scatter chart, whose colour bar is no second chart", async () => {
  const scatter = await chart("plt.colorbar(plt.scatter([1, 2], [3, 4], c=[0, 1], label='dots'))");
  assert.deepEqual([scatter.type, rows(scatter)], ["scatter", [["dots", [[1, 3], [2, 4]]]]]);
});

test("bars in groups, and lying down", async () => {
  const grouped = await chart("pd.DataFrame({'u': [1, 2], 'v': [3, -4]}, ['p', 'q']).plot.bar()");
  assert.deepEqual(rows(grouped), [["p", "u", 1], ["q", "u", 2], ["p", "v", 3], ["q", "v", -4]]);
  const lying = await chart("plt.barh(['a', 'b'], [5, 5], label='g'); plt.ylabel('Kind')");
  assert.deepEqual([lying.type, lying.x_label], ["bar", "Kind"]);
  assert.deepEqual(rows(lying), [["a", "g", 5], ["b", "g", 5]]);
});

test("a pie", async () => {
  const pie = await chart("plt.pie([3, 1], labels=['most', 'rest'], radius=2, shadow=True)");
  assert.deepEqual([pie.type, rows(pie)], ["pie", [["most", 270, 2], ["rest", 90, 2]]]);
});

test("boxes, however they are drawn", async () => {
  for (const options of ["showmeans=True", "vert=False, notch=True, patch_artist=True"]) {
    const boxes = await chart(`plt.boxplot([[1, 2, 3, 4, 50], [5, 5, 5]], ${options})`);
    assert.equal(boxes.type, "box_and_whisker");
    assert.deepEqual(rows(boxes), [["1", 1, 2, 3, 4, 4, [50]], ["2", 5, 5, 5, 5, 5, []]]);
  }
});

test("subplots are a superchart, and each show is a result", async () => {
  const [first, second] = await results(`
    figure, (left, right) = plt.subplots(1, 2); figure.suptitle("Both")
    left.plot([1]); right.imshow([[1]]); plt.show()
    plt.pie([1]); plt.show()`);
  assert.deepEqual([first.chart.type, first.chart.title], ["superchart", "Both"]);
  assert.deepEqual(first.chart.elements.map(({ type }) => type), ["line", "unknown"]);
  assert.equal(second.chart.type, "pie");
});

test("a data frame gives its columns, and a dict its JSON", async () => {
  const [frame] = await results("pd.DataFrame({'n': [1, None], 7: pd.to_datetime(['2020', None])})");
  assert.deepEqual(frame.data, { n: [1, null], 7: ["2020-01-01T00:00:00", null] });
  assert.deepEqual((await results("{'a': [1, float('inf')]}"))[0].json, { a: [1, null] });
  assert.equal((await results("loop = []; loop.append(loop); loop"))[0].text, "[[...]]");
});

test("an image is a result when it is shown or saved", async () => {
  const shown = await results("dot = Image.new('CMYK', (1, 1)); dot.show(); dot.save('dot.jpg')");
  const kinds = shown.map(({ png }) => Buffer.from(png, "base64").toString("latin1", 1, 4));
  assert.deepEqual(kinds, ["PNG", "PNG"]);
  assert.ok(await sandbox.files.exists("dot.jpg"));
});
