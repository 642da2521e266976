// A layered layout, top to bottom. Nodes take the even layers; edges and their labels pass between.

const GAP = 22;
const LAYER_GAP = 17;
const SWEEPS = 12;
const LOOSE_IN_A_ROW = 3;

/**
 * Give each node `{width, height, last}` its centre `x` and `y`, and each edge `{from, to, width}`
 * its `points` from source to target and a place for its `label`. Returns the size of it all.
 */
export function layOut(nodes, edges) {
  const links = edges.filter((edge) => edge.from !== edge.to);
  const linked = new Set(links.flatMap((link) => [link.from, link.to]));
  const layers = layered(
    nodes.filter((node) => linked.has(node)),
    links,
  );
  order(layers);
  addLoose(
    layers,
    nodes.filter((node) => !linked.has(node)),
  );
  const size = { width: placeAcross(layers), height: placeDown(layers) };
  route(nodes, links);
  return size;
}

/** The nodes in an order in which only the edges that close a cycle lead back. */
function sorted(nodes, links) {
  const leaving = Map.groupBy(links, (link) => link.from);
  const [seen, finished] = [new Set(), []];
  function visit(node) {
    if (seen.has(node)) return;
    seen.add(node);
    for (const link of leaving.get(node) ?? []) visit(link.to);
    finished.push(node);
  }
  nodes.forEach(visit);
  return finished.reverse();
}

function layered(nodes, links) {
  const inOrder = sorted(nodes, links);
  inOrder.forEach((node, at) => Object.assign(node, { at, layer: 0, above: [], below: [] }));
  for (const link of links) link.chain = [link.from, link.to].sort((a, b) => a.at - b.at);
  const down = Map.groupBy(links, (link) => link.chain[0]);
  for (const node of inOrder) {
    for (const { chain } of down.get(node) ?? []) {
      chain[1].layer = Math.max(chain[1].layer, node.layer + 2);
    }
  }
  const depth = Math.max(-1, ...nodes.map((node) => node.layer));
  const layers = Array.from({ length: depth + 1 }, () => []);
  for (const node of nodes) layers[(node.layer = node.last ? depth : node.layer)].push(node);
  for (const link of links) {
    const [top, bottom] = link.chain;
    link.chain = [top];
    for (let layer = top.layer + 1; layer < bottom.layer; layer++) {
      const bend = {
        width: 0,
        height: 0,
        above: [],
        below: [],
        isBend: true,
        leadsBack: top !== link.from,
      };
      layers[layer].push(bend);
      link.chain.push(bend);
    }
    link.chain.push(bottom);
    link.label = link.chain.at(top === link.from ? 1 : -2);
    if (link.width) Object.assign(link.label, { width: link.width, height: 18 });
    link.chain.slice(1).forEach((each, at) => {
      each.above.push(link.chain[at]);
      link.chain[at].below.push(each);
    });
  }
  return layers;
}

/** Nodes that no edge touches, such as those of an undeclared `goto`, go in rows at the bottom. */
function addLoose(layers, nodes) {
  for (const node of nodes) Object.assign(node, { above: [], below: [], isLoose: true });
  for (let at = 0; at < nodes.length; at += LOOSE_IN_A_ROW) {
    if (layers.length) layers.push([]);
    layers.push(nodes.slice(at, at + LOOSE_IN_A_ROW));
  }
}

const mean = (items, name) => items.reduce((sum, each) => sum + each[name], 0) / items.length;

/** Sweep down and up, sorting by the neighbours' mean position; keep the least tangled order. */
function order(layers) {
  const number = (layer) => layer.forEach((each, at) => (each.at = at));
  layers.forEach(number);
  let best = { crossings: Infinity };
  for (let sweep = 0; sweep < SWEEPS && best.crossings; sweep++) {
    const side = sweep % 2 ? "below" : "above";
    for (const layer of sweep % 2 ? layers.toReversed() : layers) {
      for (const each of layer) each.pull = each[side].length ? mean(each[side], "at") : each.at;
      number(layer.sort((a, b) => a.pull - b.pull));
    }
    const crossings = layers.reduce((sum, layer) => sum + crossingsBelow(layer), 0);
    if (crossings < best.crossings) best = { crossings, layers: layers.map((layer) => [...layer]) };
  }
  layers.splice(0, layers.length, ...best.layers);
}

function crossingsBelow(layer) {
  const ends = layer.flatMap((each) => each.below.map((end) => end.at).sort((a, b) => a - b));
  return ends.reduce((sum, end, at) => sum + ends.slice(0, at).filter((e) => e > end).length, 0);
}

/** Set each `y`, and return the height. */
function placeDown(layers) {
  let height = 0;
  layers.forEach((layer, at) => {
    const tallest = Math.max(0, ...layer.map((each) => each.height));
    // Labels, and edges that go far sideways, need more room to turn in.
    const sideways =
      at % 2 ? layer.map(({ above, below }) => Math.abs(above[0].x - below[0].x)) : [];
    const room = Math.min(
      40,
      Math.max(at % 2 && tallest ? 10 : 0, ...sideways.map((far) => far / 7 - 4)),
    );
    for (const each of layer) Object.assign(each, { y: height + room + tallest / 2, tallest });
    height += tallest + 2 * room + LAYER_GAP;
  });
  return height - LAYER_GAP;
}

/** Set each `x`, and return the width. */
function placeAcross(layers) {
  const all = layers.flat();
  for (const each of all) each.x = 0;
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    for (const layer of layers) spread(layer, (each) => alignedX(each, "above"));
    for (const layer of layers.toReversed()) spread(layer, (each) => alignedX(each, "below"));
  }
  layers.forEach((layer, at) => {
    if (at % 2 === 0) spread(layer, (each) => (each.last ? alignedX(each, "above") : each.x));
  });
  for (const layer of layers.filter((_, at) => at % 2)) {
    spread(layer, (bend) => mean([...bend.above, ...bend.below], "x"));
  }
  for (const layer of layers) if (layer[0]?.isLoose) spread(layer, () => layers[0][0].x);
  const left = all.reduce((least, each) => Math.min(least, each.x - each.width / 2), Infinity);
  for (const each of all) each.x -= left;
  return all.reduce((most, each) => Math.max(most, each.x + each.width / 2), 0);
}

/** In line with the middle one of its neighbours on that side. Edges that lead back count last. */
function alignedX(each, side) {
  const forward = each[side].filter((other) => !other.leadsBack);
  const guides = (forward.length ? forward : each[side]).toSorted((a, b) => a.x - b.x);
  const middle = guides.slice((guides.length - 1) >> 1, (guides.length >> 1) + 1);
  const direct = middle.filter((bend) => !bend[side][0]?.isBend);
  return middle.length ? mean(direct.length ? direct : middle, "x") : each.x;
}

/** Put a layer's items as near their wishes as order and gaps allow, by pooling those that collide. */
function spread(layer, wish) {
  const [offsets, pools] = [[], []];
  layer.forEach((each, at) => {
    offsets.push(at ? offsets[at - 1] + (layer[at - 1].width + each.width) / 2 + GAP : 0);
    const pool = { size: 1, start: wish(each) - offsets[at] };
    while (pools.at(-1)?.start > pool.start) {
      const { size, start } = pools.pop();
      pool.start = (pool.start * pool.size + start * size) / (pool.size + size);
      pool.size += size;
    }
    pools.push(pool);
  });
  const starts = pools.flatMap(({ size, start }) => Array(size).fill(start));
  layer.forEach((each, at) => (each.x = starts[at] + offsets[at]));
}

function route(nodes, links) {
  for (const node of nodes) {
    for (const side of [node.above, node.below]) side.sort((a, b) => a.x - b.x);
  }
  for (const link of links) {
    const [top, ...bends] = link.chain;
    const bottom = bends.pop();
    const [start, end] = [port(top, top.below, bends[0]), port(bottom, bottom.above, bends.at(-1))];
    // Beside nodes an edge keeps straight; between them it only has to pass its label.
    const beside = (x, from, to) =>
      from === to
        ? [[x, from]]
        : [
            [x, from],
            [x, to],
          ];
    link.points = [
      ...beside(start, top.y + top.height / 2, top.y + top.tallest / 2),
      ...bends.flatMap(({ x, y, tallest }, at) => {
        if (at % 2) return beside(x, y - tallest / 2, y + tallest / 2);
        return tallest ? [[x, y]] : [];
      }),
      ...beside(end, bottom.y - bottom.tallest / 2, bottom.y - bottom.height / 2),
    ];
    if (top !== link.from) link.points.reverse();
  }
}

/** Edges meet a node side by side, in the order of where they lead. */
function port(node, bends, bend) {
  const pitch = Math.min(20, ((node.drawnWidth ?? node.width) - 12) / bends.length);
  return node.x + (bends.indexOf(bend) - (bends.length - 1) / 2) * pitch;
}
