// A layered layout, top to bottom. Nodes take the even layers; edges and their labels pass between.

const GAP = 22;
const LAYER_GAP = 17;
const SWEEPS = 12;

/**
 * Give each node `{width, height, last}` its centre `x` and `y`, and each edge `{from, to, width}`
 * its `points` from source to target and a place for its `label`. Returns the size of it all.
 */
export function layOut(nodes, edges) {
  const links = edges.filter((edge) => edge.from !== edge.to);
  const layers = layered(nodes, links);
  order(layers);
  const size = place(layers);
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
  const depth = Math.max(...nodes.map((node) => node.layer));
  const layers = Array.from({ length: depth + 1 }, () => []);
  for (const node of nodes) layers[(node.layer = node.last ? depth : node.layer)].push(node);
  for (const link of links) {
    const [top, bottom] = link.chain;
    link.chain = [top];
    for (let layer = top.layer + 1; layer < bottom.layer; layer++) {
      const bend = { width: 0, height: 0, above: [], below: [], isBend: true };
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

function place(layers) {
  let height = 0;
  for (const layer of layers) {
    const tallest = Math.max(0, ...layer.map((each) => each.height));
    for (const each of layer) Object.assign(each, { x: 0, y: height + tallest / 2, tallest });
    height += tallest + LAYER_GAP;
    spread(layer, () => 0);
  }
  for (let sweep = 0; sweep < 4 * SWEEPS; sweep++) {
    for (const layer of sweep % 2 ? layers.toReversed() : layers) {
      spread(layer, (each) => mean([each, ...each.above, ...each.below], "x"));
    }
  }
  // Last, the bends between two layers of nodes give way, so that plain chains come out straight.
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    for (const layer of layers.filter((_, at) => at % 2 === 0)) spread(layer, alignedX);
  }
  for (const layer of layers.filter((_, at) => at % 2)) {
    spread(layer, (bend) => mean([...bend.above, ...bend.below], "x"));
  }
  const all = layers.flat();
  const left = all.reduce((least, each) => Math.min(least, each.x - each.width / 2), Infinity);
  for (const each of all) each.x -= left;
  const width = all.reduce((most, each) => Math.max(most, each.x + each.width / 2), 0);
  return { width, height: height - LAYER_GAP };
}

/** A node follows the nodes next to it, and a long edge follows itself. */
function alignedX(each) {
  const around = ["above", "below"].flatMap((side) => each[side].flatMap((bend) => bend[side]));
  const alike = around.filter((other) => other.isBend === each.isBend);
  const guides = alike.length ? alike : around;
  return guides.length ? mean(guides, "x") : each.x;
}

/** Put a layer's items as near their wishes as order and gaps allow, by pooling those that collide. */
function spread(layer, wish) {
  const pools = [];
  let offset = 0;
  layer.forEach((each, at) => {
    if (at) offset += (layer[at - 1].width + each.width) / 2 + GAP;
    let pool = [{ each, offset, start: wish(each) - offset }];
    while (pools.length && mean(pools.at(-1), "start") > mean(pool, "start")) {
      pool = [...pools.pop(), ...pool];
    }
    pools.push(pool);
  });
  for (const pool of pools) {
    const start = mean(pool, "start");
    for (const { each, offset } of pool) each.x = start + offset;
  }
}

function route(nodes, links) {
  for (const node of nodes) {
    for (const side of [node.above, node.below]) side.sort((a, b) => a.x - b.x);
  }
  for (const link of links) {
    const [top, ...bends] = link.chain;
    const bottom = bends.pop();
    const [start, end] = [port(top, top.below, bends[0]), port(bottom, bottom.above, bends.at(-1))];
    const passed = bends.filter((bend) => bend.tallest || bend.width);
    link.points = [
      [start, top.y + top.height / 2],
      [start, top.y + top.tallest / 2],
      ...passed.flatMap(({ x, y, tallest }) => [[x, y - tallest / 2], [x, y + tallest / 2]]),
      [end, bottom.y - bottom.tallest / 2],
      [end, bottom.y - bottom.height / 2],
    ];
    if (top !== link.from) link.points.reverse();
  }
}

/** Edges meet a node side by side, in the order of where they lead. */
function port(node, bends, bend) {
  const pitch = Math.min(18, (node.width - 20) / bends.length);
  return node.x + (bends.indexOf(bend) - (bends.length - 1) / 2) * pitch;
}
