// Searches virtual lists, which draw only the rows near their viewport.
let search = null;

// Returns the part of the list's scrolling area that holds text, or null.
function drawnSpan(list) {
  const walker = document.createTreeWalker(list, NodeFilter.SHOW_TEXT);
  const origin = (list === document.scrollingElement ? 0 : list.getBoundingClientRect().top);
  const range = new Range();
  let [top, bottom, count] = [Infinity, -Infinity, 0];
  while (walker.nextNode() && count < 5000) {
    range.selectNode(walker.currentNode);
    const box = range.getBoundingClientRect();
    if (!box.height) continue;
    [top, bottom, count] = [Math.min(top, box.top), Math.max(bottom, box.bottom), count + 1];
  }
  const shift = list.scrollTop - origin;
  return count >= 3 && count < 5000 ? { top: top + shift, bottom: bottom + shift } : null;
}

function isVirtual(list) {
  if (list.clientHeight < 40 || list.scrollHeight < 2 * list.clientHeight) return false;
  const scrolls = list === document.scrollingElement || getComputedStyle(list).overflowY !== "visible";
  const span = scrolls && !list.closest("[role=code]") && drawnSpan(list);
  return span && span.bottom - span.top < 0.7 * list.scrollHeight;
}

const virtualLists = () =>
  [...roots()].flatMap((root) => [...root.querySelectorAll("*")].filter(isVirtual));

// Most lists redraw as soon as they hear of a scroll, which is far sooner than the next frame.
async function scrollList(list, top) {
  const before = list.textContent;
  list.scrollTo({ top, behavior: "instant" });
  (list === document.scrollingElement ? document : list).dispatchEvent(new Event("scroll"));
  await scheduler.postTask(() => {}, { priority: "user-visible" });
  const isDrawn = () => {
    const span = drawnSpan(list);
    return list.textContent !== before && span && span.top <= list.scrollTop + list.clientHeight / 2;
  };
  for (let waited = 0; waited < 3 && !isDrawn(); waited++) await frames(1);
}

async function* pagesOf(lists, text) {
  for (const list of lists) {
    const began = list.scrollTop;
    for (let top = 0, last = -1; list.isConnected && list.scrollTop !== last; ) {
      last = top ? list.scrollTop : -1;
      await scrollList(list, top);
      yield fold(list.textContent).includes(text);
      top = list.scrollTop + 0.9 * list.clientHeight;
    }
    await scrollList(list, began);
  }
}

Object.assign(api, {
  hasVirtualList: () => !isScriptless() && virtualLists().length > 0,

  // Scrolls on for at most `ms`, or until the text is drawn. Returns false at the lists' end.
  async searchLists(key, text, ms) {
    if (isScriptless()) return false;
    if (search?.key !== key) search = { key, pages: pagesOf(virtualLists(), fold(text)) };
    for (const end = performance.now() + ms; ; ) {
      const { done, value } = await search.pages.next();
      if (done) return Boolean((search = null));
      // The browser's own scroll event is still to come, and many lists then replace their rows.
      if (value) await frames(2);
      if (value || performance.now() > end) return true;
    }
  },
});
