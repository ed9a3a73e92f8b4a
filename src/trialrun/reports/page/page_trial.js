// One trial: why it ended as it did, how it differs from the baseline, and all that was said.
TrialrunPage.renderTrial = (() => {
  const { h, dollars, duration, count, badge, facts } = TrialrunPage.parts;
  const FOLD_PAST = 600;
  const DIFF_CELLS = 4e6;

  // Which items of each list are in their longest common subsequence. Past DIFF_CELLS, only the
  // shared opening and ending count.
  function shared(a, b) {
    const [inA, inB] = [a.map(() => false), b.map(() => false)];
    let [start, endA, endB] = [0, a.length, b.length];
    for (; start < endA && start < endB && a[start] === b[start]; start++) inA[start] = inB[start] = true;
    while (start < endA && start < endB && a[endA - 1] === b[endB - 1]) inA[--endA] = inB[--endB] = true;
    const [rows, columns] = [endA - start, endB - start];
    if (rows * columns > DIFF_CELLS) return [inA, inB];
    const best = Array.from({ length: rows + 1 }, () => new Uint16Array(columns + 1));
    const same = (i, j) => a[start + i] === b[start + j];
    for (let i = rows - 1; i >= 0; i--) {
      for (let j = columns - 1; j >= 0; j--) {
        best[i][j] = same(i, j) ? best[i + 1][j + 1] + 1 : Math.max(best[i + 1][j], best[i][j + 1]);
      }
    }
    for (let i = 0, j = 0; i < rows && j < columns; ) {
      if (same(i, j)) inA[start + i++] = inB[start + j++] = true;
      else if (best[i + 1][j] >= best[i][j + 1]) i++;
      else j++;
    }
    return [inA, inB];
  }

  function markedText(words, kept, tag) {
    const runs = [];
    words.forEach((word, n) => (n && kept[n] === kept[n - 1] ? (runs.at(-1).text += word) : runs.push({ text: word, kept: kept[n] })));
    return h("p.text", null, runs.length ? runs.map((run) => (run.kept ? run.text : h(tag, null, run.text))) : h("i.quiet", null, "empty"));
  }

  function markedTools(names, kept, tag) {
    if (!names.length) return h("p.quiet", null, "none called");
    return h("ol.tools", null, names.map((name, n) => h("li", null, h(kept[n] ? "span" : tag, null, name))));
  }

  // Nothing is marked against a side that is unknown.
  function sides(before, now, render) {
    const kept = before && now ? shared(before, now) : [before, now].map((items) => items?.map(() => true));
    return [before, now].map((items, n) => (items ? render(items, kept[n], n ? "ins" : "del") : h("p.quiet", null, "unknown")));
  }

  function beside({ baseline, answer, tools }) {
    const words = (text) => (text == null ? null : (text.match(/\s+|[\p{L}\p{N}_]+ ?|. ?/gsu) ?? []));
    const answers = sides(words(baseline.answer), words(answer), markedText);
    const sequences = sides(baseline.tools, tools, markedTools);
    const side = (n, title) => h(`div.side.${n ? "now" : "before"}`, null,
      h("h4", null, title), h("div.label", null, "Answer"), answers[n], h("div.label", null, "Tools"), sequences[n]);
    return h("section", null, h("h3", null, "Beside the baseline"),
      h("div.pair", null, side(0, `Baseline: passed ${baseline.passed} of ${count(baseline.trials, "trial")}`), side(1, "This trial")),
      h("p.quiet", null, "Struck through: only in the baseline. Underlined: only in this trial."));
  }

  function folded(selector, text, past = FOLD_PAST) {
    if (text.length <= past) return h(selector, null, text);
    const opening = h("span.opening", null, `${text.slice(0, 160).replace(/\s+/g, " ")}… `);
    return h("details.fold", null, h("summary", null, opening, h("span.more", null, count(text.length, "character"))), h(selector, null, text));
  }

  function step(one) {
    if (one.role !== "call") {
      return h(`li.step.${one.role}`, null, h("div.label", null, one.role),
        folded("p.text", one.text, one.role === "system" ? FOLD_PAST : 4000));
    }
    return h(`li.step.call${one.is_error ? ".failed" : ""}`, null,
      h("div", null, h("span.label", null, "Tool call "), h("b", null, one.name)), folded("pre", one.arguments),
      h("div.label", null, one.is_error ? "✕ Error" : one.result == null ? "No result recorded" : "Result"),
      one.result && folded("pre", one.result, 300));
  }

  function score(s) {
    const figure = s.value == null ? "not scored" : `scored ${+s.value.toPrecision(6)}, needs ${s.threshold}`;
    const stated = s.reason.startsWith("scored ") && !s.label;
    return h("li", null, badge(s.status), h("div", null,
      h("b", null, s.name), " ", !stated && h("span.quiet", null, s.label ? `${figure} (${s.label})` : figure),
      s.reason && [s.kind === "judge" && h("div.label", null, "The judge's reasoning"), h("p.text", null, s.reason)],
      s.details && h("details", null, h("summary", null, "Details"), h("pre", null, s.details))));
  }

  return (element, t) => {
    const scores = t.scores.toSorted((a, b) => (a.status === "pass") - (b.status === "pass"));
    element.replaceChildren(h("article.trial", null,
      h("h2", null, badge(t.status), " ", t.case),
      facts(t.variant, `repeat ${t.repeat}`, t.evidence, t.extra && "extra: in no rate", t.split && `split ${t.split}`,
        `cost ${dollars(t.cost_usd)}`, `latency ${duration(t.latency_ms)}`, t.tokens != null && count(t.tokens, "token"),
        t.stop_reason && `stopped: ${t.stop_reason}`, t.location, t.tags.map((tag) => `tag ${tag}`)),
      t.error && h("p.notice.text", null, t.error),
      scores.length && h("section", null, h("h3", null, "Scores"), h("ul.scores", null, scores.map(score))),
      t.expected != null && h("section", null, h("h3", null, "Expected"), folded("pre", t.expected)),
      t.baseline && beside(t),
      h("section", null, h("h3", null, "Conversation"),
        t.steps.length ? h("ol.steps", null, t.steps.map(step)) : h("p.quiet", null, "Nothing was recorded."))));
  };
})();
