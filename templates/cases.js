// The case browser. User-supplied text is only ever inserted as text nodes, never as HTML.
//
// An "item" is one case evaluated on one model. Per-item arrays are indexed by caseIndex * itemsPerCase + modelIndex.
// A system's scores have `values` (per item), `attempts` (per item and repeat), `not_due` (items that it was not
// expected to answer) and `unanswered` (expected items that have no response).
document.querySelectorAll(".er-cases:not([data-ready])").forEach(async (root) => {
  root.dataset.ready = "";
  const script = root.querySelector("script");
  const data = script.type === "application/json" ? JSON.parse(script.textContent) : await decompressJson(script.textContent);
  const itemsPerCase = data.models.length || 1;
  const criticalItems = new Set(data.critical);
  const PAGE_SIZE = data.columns.length ? 10 : 15;
  let maxRowCount = PAGE_SIZE;

  for (const scores of data.scores.flatMap((metric) => metric.systems)) {
    scores.not_due = new Set(scores.not_due);
    scores.unanswered = new Set(scores.unanswered);
  }
  data.absent = data.absent.map((caseIndices) => new Set(caseIndices));
  const compareNaturally = new Intl.Collator("en", { numeric: true }).compare;
  const slices = data.slices.flatMap(([column, values]) =>
    [...new Set(values.flat())].sort(compareNaturally).map((value) => ({ column, value, hasItem: (item) => values[item].includes(value) })),
  );
  // A discovered group has no single column.
  for (const [value, items] of Object.entries(data.groups)) {
    const members = new Set(items);
    slices.push({ column: "", value, hasItem: (item) => members.has(item) });
  }

  const getControl = (name) => root.querySelector(`[name="${name}"]`);
  const getSelectedIndex = (name) => getControl(name).selectedIndex;
  const formatCount = (count) => count.toLocaleString("en");
  const isComparison = (value) => /^[<>]=? ?[-+.\d]/.test(value);
  const formatSlice = (column, value) => (column ? `${column} ${isComparison(value) ? "" : "= "}${value || "(empty)"}` : value);
  const sumScores = (scores, items) => items.reduce((sum, item) => sum + scores.values[item], 0);
  const hasOutcome = (row, outcome) => (outcome === "missing" ? row.isMissing : row.outcome === outcome);
  // A text column holds one string if it is the same everywhere, or else a list of repeats for each system.
  const getTexts = (column, system) => (typeof column === "string" ? [column] : column[system]);

  function decompressJson(base64) {
    const binary = atob(base64);
    const bytes = new Uint8Array(binary.length);
    for (let index = 0; index < bytes.length; index++) bytes[index] = binary.charCodeAt(index);
    return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).json();
  }

  function createElement(tag, className, ...children) {
    const element = document.createElement(tag);
    if (className) element.className = className;
    for (const child of children.flat()) element.append(child);
    return element;
  }

  function populateSelect(name, labels, selectedIndex = 0) {
    const select = getControl(name);
    select.replaceChildren(...labels.map((label, index) => new Option(label, index)));
    select.selectedIndex = selectedIndex;
    select.parentElement.hidden = labels.length < 2;
  }

  function formatScore(value) {
    const options = Math.abs(value) < 1000 ? { maximumSignificantDigits: 4 } : { maximumFractionDigits: 1 };
    return value.toLocaleString("en", options).replace("-", "−");
  }

  // Returns the display label of each possible outcome. One system alone is compared with the best score, if any.
  function getOutcomeLabels(metric, systems, bestScore) {
    if (systems.length > 1) return { worse: metric.words[1], better: metric.words[0], same: "same" };
    if (bestScore === null) return { same: "scored" };
    const isSingleResponse = itemsPerCase === 1 && data.repeats[systems[0]].length === 1;
    if (metric.passFail && metric.better !== "lower" && isSingleResponse) return { worse: "failed", same: "passed" };
    return { worse: "short of the best", same: "the best" };
  }

  // Returns the state of the controls. `systems` is [candidate] or [baseline, candidate].
  function readQuery() {
    const metric = data.scores[getSelectedIndex("metric")];
    const baseline = getSelectedIndex("baseline") - 1;
    const candidate = getSelectedIndex("candidate");
    const systems = baseline < 0 || baseline === candidate ? [candidate] : [baseline, candidate];
    const isLowerBetter = metric.better === "lower";
    const bestScore = metric.scale && metric.better ? metric.scale[isLowerBetter ? 0 : 1] : null;
    const searchText = getControl("search").value.trim();
    const escapedText = searchText.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&").replace(/\s+/g, "\\s+");
    return {
      metric,
      systems,
      systemScores: systems.map((system) => metric.systems[system]),
      directionSign: isLowerBetter ? -1 : 1,
      bestScore,
      outcomeLabels: { ...getOutcomeLabels(metric, systems, bestScore), missing: "missing" },
      searchText,
      searchPattern: searchText && new RegExp(`(${escapedText})`, "iu"),
      slice: slices[getSelectedIndex("slice") - 1],
    };
  }

  // Lower values are listed first.
  function getSortPriority(outcome, isMissing, isCritical) {
    if (isCritical && (outcome === "worse" || isMissing)) return 0;
    if (outcome === "worse") return 1;
    if (isMissing) return 2;
    if (outcome === "better") return 3;
    return outcome ? 4 : 5;
  }

  // Returns a case's row. As in the report's tables, its items are summed and floating-point error is no change.
  function classifyCase(caseIndex, items, { systemScores, directionSign, bestScore }) {
    const expectedItems = items.filter((item) => systemScores.every((scores) => !scores.not_due.has(item)));
    const scoredItems = expectedItems.filter((item) => systemScores.every((scores) => scores.values[item] !== null));
    const isUnanswered = (item) => systemScores.some((scores) => scores.unanswered.has(item));
    const isMissing = expectedItems.length > 0 && expectedItems.every(isUnanswered);
    const isCritical = items.some((item) => criticalItems.has(item));

    const isPaired = systemScores.length > 1;
    const hasReference = isPaired || bestScore !== null;
    const reference = isPaired ? sumScores(systemScores[0], scoredItems) : (bestScore ?? 0) * scoredItems.length;
    let improvement = directionSign * (sumScores(systemScores.at(-1), scoredItems) - reference);
    if (Math.abs(improvement) <= 1e-12 * Math.abs(reference)) improvement = 0;

    let outcome = scoredItems.length ? "same" : "";
    if (outcome && hasReference && improvement) outcome = improvement < 0 ? "worse" : "better";
    const priority = getSortPriority(outcome, isMissing, isCritical);
    const severity = hasReference ? Math.abs(improvement) : -improvement;
    return { caseIndex, items, scoredItems, isMissing, isCritical, outcome, priority, severity };
  }

  function matchesSearch(row, { searchPattern, systems, systemScores }) {
    const texts = row.items.flatMap((item) => [
      ...data.slices.flatMap(([, values]) => values[item]),
      ...systemScores.flatMap((scores) => (scores.labels ? [scores.truth[item], ...scores.labels[item]] : [])),
      ...(data.shown[item] ?? []).flatMap((column) => systems.flatMap((system) => getTexts(column, system))),
    ]);
    return [data.ids[row.caseIndex], ...texts].some((text) => searchPattern.test(text));
  }

  // Returns whether any of the query's systems has the case. The runs of a trend may each have different cases.
  function isInSystems(caseIndex, { systems }) {
    const isInSystem = (system) => !data.absent[system].has(caseIndex);
    return systems.some(isInSystem);
  }

  // Returns the rows that match the query and `outcome` (any, if empty), in display order.
  function selectRows(query, outcome) {
    const rows = [];
    for (let caseIndex = 0; caseIndex < data.ids.length; caseIndex++) {
      const items = [];
      for (let item = caseIndex * itemsPerCase; item < (caseIndex + 1) * itemsPerCase; item++) {
        if (!query.slice || query.slice.hasItem(item)) items.push(item);
      }
      if (!items.length || !isInSystems(caseIndex, query)) continue;
      const row = classifyCase(caseIndex, items, query);
      if (outcome && !hasOutcome(row, outcome)) continue;
      if (!query.searchPattern || matchesSearch(row, query)) rows.push(row);
    }
    return rows.sort((a, b) => a.priority - b.priority || b.isCritical - a.isCritical || b.severity - a.severity || a.caseIndex - b.caseIndex);
  }

  function highlightMatches(text, { searchPattern }) {
    if (!searchPattern) return [text];
    // The pattern has one capture group, so the matches are at odd indices.
    return text.split(searchPattern).map((part, index) => (index % 2 ? createElement("mark", "", part) : part));
  }

  function formatAttempt(scores, item, repeat) {
    let score = scores.unanswered.has(item) ? null : scores.values[item];
    if (scores.attempts) score = scores.attempts[item][repeat];
    const label = scores.labels?.[item][repeat];
    if (label) return `${label} ${score ? "✓" : "✗"}`;
    if (score !== null) return formatScore(score);
    return scores.not_due.has(item) ? "–" : "missing";
  }

  function createScoreCell(row, scores, system) {
    const repeats = data.repeats[system];
    if (itemsPerCase === 1 && repeats.length === 1) return createElement("td", "er-score", formatAttempt(scores, row.items[0], 0));
    const answeredItems = row.items.filter((item) => scores.values[item] !== null && !scores.unanswered.has(item));
    const averagedItems = answeredItems.length && row.scoredItems.length ? row.scoredItems : answeredItems;
    let summary = row.items.some((item) => !scores.not_due.has(item)) ? "missing" : "–";
    if (averagedItems.length) summary = formatScore(sumScores(scores, averagedItems) / averagedItems.length);
    const details = row.items.map((item) => {
      const modelPrefix = data.models.length ? `${data.models[item % itemsPerCase]}: ` : "";
      const attempts = repeats.map((_, repeat) => formatAttempt(scores, item, repeat));
      return createElement("small", "", modelPrefix, attempts.join(" · "));
    });
    return createElement("td", "er-score", summary, " ", details);
  }

  function createOutcomeCell(row, { metric, outcomeLabels }) {
    const label = outcomeLabels[row.outcome];
    if (row.isMissing) {
      const detail = row.outcome ? [" ", createElement("small", "", `counted as ${label}`)] : [];
      return createElement("td", "er-score", createElement("span", "er-tag er-open", "missing"), detail);
    }
    const className = metric.better && { worse: "er-tag er-bad", better: "er-tag er-good" }[row.outcome];
    return createElement("td", "er-score", createElement("span", className, label ?? "not counted"));
  }

  function createIdCell(row, query) {
    const sliceNames = data.slices.flatMap(([column, values]) => {
      const sharedValues = values[row.items[0]].filter((value) => row.items.every((item) => values[item].includes(value)));
      return sharedValues.map((value) => formatSlice(column, value));
    });
    const cell = createElement("td", "", highlightMatches(data.ids[row.caseIndex], query));
    if (row.isCritical) cell.append(" ", createElement("span", "er-tag er-open", "critical"));
    if (sliceNames.length) cell.append(" ", createElement("small", "", sliceNames.join(" · ")));
    return cell;
  }

  function createTextPane(headingParts, text, query) {
    const body = createElement("span", "er-text", highlightMatches(text, query));
    // A pane that may scroll must be reachable by keyboard.
    body.tabIndex = text.length > 120 || text.includes("\n") ? 0 : -1;
    return createElement("div", "", createElement("b", "", headingParts.filter(Boolean).join(", ")), body);
  }

  // Returns one pane for each item and repeat of one system, for one text column.
  function createSystemPanes(row, query, columnIndex, system) {
    const scores = query.metric.systems[system];
    const repeats = data.repeats[system];
    return row.items.flatMap((item) => {
      const texts = getTexts(data.shown[item][columnIndex], system);
      return repeats.map((repeatName, repeat) => {
        const attemptName = [data.models[item % itemsPerCase], repeats.length > 1 && `attempt ${repeatName}`].filter(Boolean).join(", ");
        const result = attemptName && `${attemptName}: ${scores.labels ? "" : "score "}${formatAttempt(scores, item, repeat)}`;
        return createTextPane([data.columns[columnIndex], data.headings[system], result], texts[repeat] ?? texts[0], query);
      });
    });
  }

  function createTextBlocks(row, query) {
    if (!row.items.every((item) => data.shown[item])) return [createElement("p", "er-note", "The page has no room for this case's texts.")];
    return data.columns.map((columnName, columnIndex) => {
      const texts = row.items.flatMap((item) => query.systems.flatMap((system) => getTexts(data.shown[item][columnIndex], system)));
      if (new Set(texts).size === 1) return createElement("div", "er-sides", createTextPane([columnName], texts[0], query));
      const systemColumns = query.systems.map((system) => createElement("span", "", createSystemPanes(row, query, columnIndex, system)));
      return createElement("div", "er-sides", systemColumns);
    });
  }

  // Returns the case's row of scores, followed by a row of its texts if the study shows any.
  function createTableRows(row, query) {
    const { systemScores, systems } = query;
    const scoreRow = createElement("tr", data.columns.length ? "er-joined" : "", createIdCell(row, query));
    if (systemScores[0].truth) {
      const trueLabels = new Set(systemScores.flatMap((scores) => row.items.map((item) => scores.truth?.[item])).filter(Boolean));
      scoreRow.append(createElement("td", "er-score", [...trueLabels].join(" or ")));
    }
    scoreRow.append(...systemScores.map((scores, index) => createScoreCell(row, scores, systems[index])), createOutcomeCell(row, query));
    if (!data.columns.length) return [scoreRow];
    const textCell = createElement("td", "", createTextBlocks(row, query));
    textCell.colSpan = scoreRow.children.length;
    return [scoreRow, createElement("tr", "", textCell)];
  }

  function createHeaderRow({ systemScores, systems }) {
    const headers = [...systems.map((system) => data.headings[system]), "Outcome"];
    if (systemScores[0].truth) headers.unshift("True label");
    return createElement("tr", "", createElement("th", "", "Case"), headers.map((text) => createElement("th", "er-score", text)));
  }

  // The status states the entire filter, since the controls are hidden in print.
  function formatStatus(rows, { metric, systems, slice, searchText, outcomeLabels }, selectedOutcome) {
    const outcomeCounts = Object.entries(outcomeLabels).flatMap(([outcome, label]) => {
      const count = rows.filter((row) => hasOutcome(row, outcome)).length;
      return count ? [`${formatCount(count)} ${label}`] : [];
    });
    const filters = [
      metric.label,
      systems.map((system) => data.systems[system]).reverse().join(" against "),
      slice && formatSlice(slice.column, slice.value),
      selectedOutcome && `outcome: ${outcomeLabels[selectedOutcome]}`,
      searchText && `search: “${searchText}”`,
    ];
    const breakdown = outcomeCounts.length ? `: ${outcomeCounts.join(", ")}` : "";
    const caseCount = data.ids.filter((_, caseIndex) => isInSystems(caseIndex, { systems })).length;
    const sentences = [`${formatCount(rows.length)} of ${formatCount(caseCount)} cases match${breakdown}.`];
    if (rows.length > maxRowCount) sentences.push(`The first ${formatCount(maxRowCount)} are shown.`);
    sentences.push(`Filter: ${filters.filter(Boolean).join("; ")}.`);
    return sentences.join(" ");
  }

  function scrollToFirstMatches() {
    // All offsets are read before any scrolling, to avoid a layout for each pane.
    const matches = [...root.querySelectorAll(".er-text mark:first-of-type")].map((mark) => [mark.parentElement, mark.offsetTop]);
    for (const [pane, offsetTop] of matches) pane.scrollTop = offsetTop - 40;
  }

  function renderTable(requestedOutcome = getControl("outcome").value) {
    const query = readQuery();
    const selectedOutcome = requestedOutcome in query.outcomeLabels ? requestedOutcome : "";
    const outcomes = ["worse", "missing", "better", "same"].filter((outcome) => outcome in query.outcomeLabels);
    getControl("outcome").replaceChildren(new Option("any", ""), ...outcomes.map((outcome) => new Option(query.outcomeLabels[outcome], outcome)));
    getControl("outcome").value = selectedOutcome;

    const rows = selectRows(query, selectedOutcome);
    const tableRows = rows.slice(0, maxRowCount).flatMap((row) => createTableRows(row, query));
    root.querySelector("thead").replaceChildren(createHeaderRow(query));
    root.querySelector("tbody").replaceWith(createElement("tbody", "", tableRows));
    root.querySelector('[role="status"]').textContent = formatStatus(rows, query, selectedOutcome);
    getControl("more").hidden = rows.length <= maxRowCount;
    scrollToFirstMatches();
  }

  // Sets the controls from the `data-cases` attribute of a link in one of the report's tables.
  function applyLinkFilter(link) {
    const { metric, slice: [[column, value] = []], baseline, candidate, outcome = "" } = JSON.parse(link.dataset.cases);
    let sliceIndex = slices.findIndex((slice) => slice.column === column && slice.value === value);
    if (column !== undefined && sliceIndex < 0) {
      // The page's size limit excluded every case of this slice.
      sliceIndex = slices.push({ column, value, hasItem: () => false }) - 1;
      getControl("slice").add(new Option(formatSlice(column, value), sliceIndex + 1));
    }
    getControl("metric").selectedIndex = data.scores.findIndex(({ name }) => name === metric);
    getControl("baseline").selectedIndex = data.systems.indexOf(baseline) + 1;
    getControl("candidate").selectedIndex = data.systems.indexOf(candidate);
    getControl("slice").selectedIndex = sliceIndex + 1;
    getControl("search").value = "";
    for (let details = root.closest("details"); details; details = details.parentElement.closest("details")) details.open = true;
    maxRowCount = PAGE_SIZE;
    renderTable(outcome);
  }

  // The runs of a trend may have no case in common, and then only the last is shown at first.
  const featuredMetricIndex = Math.max(0, data.scores.findIndex(({ name }) => name === data.featured_metric));
  const primaryScores = data.scores[featuredMetricIndex].systems;
  const isExpectedInAll = (item) => data.featured.every((system) => !primaryScores[system].not_due.has(item));
  const startsPaired = data.featured.length > 1 && primaryScores[0].values.some((_, item) => isExpectedInAll(item));

  populateSelect("metric", data.scores.map((metric) => metric.label), featuredMetricIndex);
  populateSelect("slice", ["all", ...slices.map(({ column, value }) => formatSlice(column, value))]);
  populateSelect("candidate", data.systems, data.featured.at(-1));
  populateSelect("baseline", ["no other", ...data.systems], startsPaired ? data.featured[0] + 1 : 0);
  getControl("baseline").parentElement.hidden = data.systems.length < 2;
  root.querySelector(".er-controls").hidden = false;
  root.querySelector("table").hidden = false;
  root.addEventListener("input", () => {
    maxRowCount = PAGE_SIZE;
    renderTable();
  });
  getControl("more").addEventListener("click", () => {
    maxRowCount *= 4;
    renderTable();
  });
  document.addEventListener("click", (event) => {
    const link = event.target.closest?.(`a[data-cases][href="#${root.id}"]`);
    if (link) applyLinkFilter(link);
  });
  renderTable();
  root.removeAttribute("aria-busy");
});
