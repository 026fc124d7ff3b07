// The bootstrap explorer. It reimplements NumPy's random generator, so its resamples equal those of the library.
//
// A "subject" is what is resampled: the index of a system, or one past the last system for the paired difference.
// A "sample" is the data at one sample size. There is one simulation for each subject and sample.
document.querySelectorAll(".er-explorer:not([data-ready])").forEach((root) => {
  root.dataset.ready = "";
  const study = JSON.parse(root.querySelector("script").textContent);
  const MIN_RESAMPLES_FOR_INTERVAL = 40;
  const findElement = (selector) => root.querySelector(selector);
  const sumValues = (values) => values.reduce((total, value) => total + value, 0);
  const formatInterval = (interval) => (interval ? `[${interval.map(formatValue).join(", ")}]` : "");

  function formatValue(value) {
    const text = Number((value * study.factor).toPrecision(12)).toFixed(study.decimals);
    // The first replacement removes the sign of a negative zero.
    return text.replace(/^-(?=[0.]*$)/, "").replace("-", "−");
  }

  // Returns a function that draws an integer from 0 to count - 1, as `Generator.integers` does with PCG64.
  function createIndexSampler() {
    let state = BigInt(study.generator[0]);
    const increment = BigInt(study.generator[1]);
    const bufferedWords = [];

    // Each step of PCG64 (XSL RR) yields 64 bits, of which the low half is used first.
    function generateUint32() {
      if (bufferedWords.length) return bufferedWords.pop();
      state = BigInt.asUintN(128, state * 0x2360ed051fc65da44385df649fccf645n + increment);
      const xored = BigInt.asUintN(64, (state >> 64n) ^ state);
      const rotation = state >> 122n;
      const output = BigInt.asUintN(64, (xored >> rotation) | (xored << (64n - rotation)));
      bufferedWords.push(Number(output >> 32n));
      return Number(output & 0xffffffffn);
    }

    // Lemire's rejection method removes modulo bias.
    return (count) => {
      let product;
      do product = generateUint32() * count;
      while (product % 2 ** 32 < 2 ** 32 % count);
      return Math.floor(product / 2 ** 32);
    };
  }

  function createSimulation(sample, subject) {
    const isPaired = subject >= study.systems.length;
    const values = isPaired ? sample.values[1].map((value, index) => value - sample.values[0][index]) : sample.values[subject];
    const weights = sample.weights.at(isPaired ? -1 : subject) ?? values.map(() => 1);
    // The resampling unit is a cluster, or a case if there are no clusters.
    const units = Array.from({ length: Math.max(...sample.units) + 1 }, () => ({ weightedSum: 0, weight: 0 }));
    sample.units.forEach((unit, index) => {
      units[unit].weightedSum += values[index] * weights[index];
      units[unit].weight += weights[index];
    });
    const observedMean = sample.intervals[subject][0];
    return { sample, isPaired, values, units, observedMean, sampleIndex: createIndexSampler(), means: [], drawCounts: null };
  }

  function drawResample(simulation) {
    const { units } = simulation;
    const drawCounts = units.map(() => 0);
    for (let draw = 0; draw < units.length; draw++) drawCounts[simulation.sampleIndex(units.length)]++;
    const weightedSum = sumValues(units.map((unit, index) => drawCounts[index] * unit.weightedSum));
    const weight = sumValues(units.map((unit, index) => drawCounts[index] * unit.weight));
    simulation.drawCounts = drawCounts;
    simulation.means.push(weightedSum / weight);
  }

  // Returns [low, high] by linear interpolation, as `numpy.quantile` does, or null if there are too few resamples.
  function computePercentileInterval({ means }) {
    if (means.length < MIN_RESAMPLES_FOR_INTERVAL) return null;
    const sortedMeans = [...means].sort((a, b) => a - b);
    return [(1 - study.level) / 2, (1 + study.level) / 2].map((probability) => {
      const position = probability * (sortedMeans.length - 1);
      const lowerIndex = Math.floor(position);
      return sortedMeans[lowerIndex] + (position - lowerIndex) * (sortedMeans[Math.ceil(position)] - sortedMeans[lowerIndex]);
    });
  }

  function getCellColour(deviation) {
    if (!deviation) return "var(--er-grey)";
    if (!study.better) return "currentColor";
    return deviation > 0 ? "var(--er-blue)" : "var(--er-orange)";
  }

  function renderGrid({ sample, isPaired, values, observedMean, drawCounts }) {
    const { scale, better, passFail } = study;
    let centre = scale ? (scale[0] + scale[1]) / 2 : observedMean;
    if (isPaired) centre = 0;
    const maxDistance = Math.max(...values.map((value) => Math.abs(value - centre))) || 1;
    const cells = values.map((value, index) => {
      const cell = document.createElement("span");
      const drawCount = drawCounts?.[sample.units[index]];
      // From -1 for the worst value to 1 for the best.
      const deviation = ((value - centre) / maxDistance) * (better === "lower" ? -1 : 1);
      cell.textContent = drawCount || "";
      cell.title = `${sample.ids[index]}: ${formatValue(value)}`;
      cell.classList.toggle("er-unpicked", drawCount === 0);
      cell.classList.toggle("er-low", deviation < 0);
      cell.style.setProperty("--cell-colour", getCellColour(deviation));
      cell.style.setProperty("--cell-opacity", `${(deviation && !better ? 12 : 22) + 24 * Math.abs(deviation)}%`);
      return cell;
    });
    findElement(".er-grid").replaceChildren(...cells);

    const isPassFail = !isPaired && passFail && better === "higher" && values.every(Number.isInteger);
    const [squareLabel, circleLabel] = isPassFail ? ["passed", "failed"] : study.words;
    const [squareName, circleName] = better ? ["Blue squares", "Orange circles"] : ["Strong squares", "Circles"];
    const legend = `${squareName}: ${squareLabel}. ${circleName}: ${circleLabel}.${isPaired ? " Pale grey: the same." : ""}`;
    findElement(".er-key").textContent = `${legend} A number says how often the last resample picked a case; a hollow one was left out.`;
    findElement(".er-grid").setAttribute("aria-label", `One mark for each of ${sample.cases} cases. ${legend}`);
  }

  // The range covers the intervals of all sample sizes, so that their widths can be compared on one axis.
  function computeAxisRange({ isPaired, means }, subject) {
    const values = study.sizes.flatMap((sample) => sample.intervals[subject]);
    const [minValue, maxValue] = [Math.min(...values), Math.max(...values)];
    const margin = (maxValue - minValue) * 0.25 || 0.05;
    const [lowerBound, upperBound] = (!isPaired && study.scale) || [-Infinity, Infinity];
    return [Math.min(Math.max(minValue - margin, lowerBound), ...means), Math.max(Math.min(maxValue + margin, upperBound), ...means)];
  }

  // Means of discrete scores lie on a lattice. The bin width is a multiple of its step, or bar heights would alternate.
  function computeBinWidth(values, axisLength) {
    const isInteger = (value) => Math.abs(value - Math.round(value)) < 1e-9;
    const denominator = [1, 2, 3, 4, 5, 6, 8, 10].find((candidate) => values.every((value) => isInteger(value * candidate)));
    if (!denominator) return axisLength / 60;
    const latticeStep = 1 / (denominator * values.length);
    return latticeStep * Math.ceil(axisLength / 120 / latticeStep);
  }

  function renderHistogram(simulation, subject, interval) {
    const { values, means, observedMean } = simulation;
    const svg = findElement(".er-histogram");
    const [axisLow, axisHigh] = computeAxisRange(simulation, subject);
    const axisLength = axisHigh - axisLow;
    const toPixelX = (value) => 24 + ((value - axisLow) / axisLength) * 312;
    const addElement = (tag, attributes, text = "") => {
      const element = svg.appendChild(document.createElementNS(svg.namespaceURI, tag));
      for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
      element.textContent = text;
    };
    const addText = (x, y, text) => addElement("text", { x, y, fill: "currentColor", "text-anchor": "middle" }, text);
    const addClampedText = (x, y, text) => addText(Math.min(Math.max(x, 56), 304), y, text);
    svg.replaceChildren();

    const binWidth = computeBinWidth(values, axisLength);
    const binCounts = new Map();
    for (const mean of means) {
      const bin = Math.round((mean - observedMean) / binWidth + 1e-6);
      binCounts.set(bin, (binCounts.get(bin) ?? 0) + 1);
    }
    const maxCount = Math.max(8, ...binCounts.values());
    const barWidth = Math.min(toPixelX(axisLow + binWidth) - toPixelX(axisLow), 26) * 0.88;
    for (const [bin, count] of binCounts) {
      const height = (count / maxCount) * 135;
      const x = toPixelX(observedMean + bin * binWidth) - barWidth / 2;
      addElement("rect", { x, y: 185 - height, width: barWidth, height, fill: "var(--er-grey)" });
    }

    addElement("path", { d: "M12 185H348", stroke: "var(--er-grey)" });
    const baseStep = 10 ** Math.floor(Math.log10(axisLength / 5));
    const tickStep = baseStep * [1, 2, 5, 10].find((factor) => axisLength / (baseStep * factor) <= 5.001);
    for (let value = Math.ceil(axisLow / tickStep) * tickStep; value <= axisHigh + tickStep / 1e6; value += tickStep) {
      addElement("path", { d: `M${toPixelX(value)} 185v4`, stroke: "var(--er-grey)" });
      addText(toPixelX(value), 202, formatValue(value));
    }

    addElement("path", { d: `M${toPixelX(observedMean)} 44V185`, stroke: "currentColor", "stroke-width": 1.5, "stroke-dasharray": "4 3" });
    addClampedText(toPixelX(observedMean), 222, `observed ${formatValue(observedMean)}`);
    if (interval) {
      const [low, high] = interval;
      addElement("path", { class: "er-bracket", d: `M${toPixelX(low)} 40v-9H${toPixelX(high)}v9`, fill: "none", stroke: "currentColor", "stroke-width": 2 });
      addClampedText(toPixelX((low + high) / 2), 22, `middle ${Number((study.level * 100).toFixed(2))}%`);
    }
    svg.setAttribute("aria-label", `Histogram of ${means.length} resampled means, with a line at the observed ${formatValue(observedMean)}.`);
  }

  function formatStatus({ sample, means, observedMean }, interval) {
    if (!means.length) return `These ${sample.cases} cases give ${formatValue(observedMean)}. Draw a resample to see it move.`;
    const lastResult = `Resample ${means.length.toLocaleString("en")} gave ${formatValue(means.at(-1))}.`;
    if (!interval) return lastResult;
    if (interval[0] !== interval[1]) return `${lastResult} The middle is ${formatInterval(interval)}.`;
    return `${lastResult} All ${sample.cases} cases agree, so the resamples show no spread, which is not certainty.`;
  }

  const subjectSelect = findElement('[name="subject"]');
  const sizeSelect = findElement('[name="size"]');
  const simulations = [...subjectSelect.options].map((_, subject) => study.sizes.map((sample) => createSimulation(sample, subject)));

  function renderExplorer() {
    const subject = subjectSelect.selectedIndex;
    const simulation = simulations[subject][sizeSelect.selectedIndex];
    const interval = computePercentileInterval(simulation);
    renderGrid(simulation);
    renderHistogram(simulation, subject, interval);
    findElement('[role="status"]').textContent = formatStatus(simulation, interval);
    [...findElement("tbody").rows].forEach(({ cells }, sizeIndex) => {
      cells[1].textContent = simulations[subject][sizeIndex].means.length.toLocaleString("en");
      cells[2].textContent = formatInterval(computePercentileInterval(simulations[subject][sizeIndex]));
      cells[3].textContent = formatInterval(study.sizes[sizeIndex].intervals[subject].slice(1));
    });
    findElement("caption").textContent = subjectSelect.selectedOptions[0].text;
  }

  root.addEventListener("input", renderExplorer);
  // After back navigation, a browser may restore the controls without firing an input event.
  addEventListener("pageshow", renderExplorer);
  // A button's `data-draw` is the number of resamples to add, or 0 to reset the simulation.
  root.addEventListener("click", ({ target }) => {
    if (!target.dataset.draw) return;
    const subject = subjectSelect.selectedIndex;
    const sizeIndex = sizeSelect.selectedIndex;
    const requestedCount = Number(target.dataset.draw);
    if (requestedCount === 0) simulations[subject][sizeIndex] = createSimulation(study.sizes[sizeIndex], subject);
    const simulation = simulations[subject][sizeIndex];
    const targetCount = Math.min(simulation.means.length + requestedCount, study.resamples);
    while (simulation.means.length < targetCount) drawResample(simulation);
    renderExplorer();
  });
  findElement(".er-live").hidden = false;
  renderExplorer();
});
