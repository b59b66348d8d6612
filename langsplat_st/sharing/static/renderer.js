// Draws the splats that packing.py packed, with WebGL 2. It adds one sample per pixel at a time to a running mean.
// The first few are resolved, so that a moving picture is smooth. The plain ones after them wear away the bias.

const RESOLVED_SAMPLES = 4, RESOLVED_WEIGHT = 16; // a resolved sample counts for this many plain ones

async function inflated(text) {
  const packed = atob(text), bytes = new Uint8Array(packed.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = packed.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

const paddedLength = (texels) => TEXTURE_WIDTH * Math.max(1, Math.ceil(texels / TEXTURE_WIDTH));

// The contents of the textures. A plane holds one byte of every Gaussian, and goes to one offset of each texel.
async function unpacked(splats) {
  const interleaved = async (planes, stride, offsets) => {
    const bytes = new Uint8Array(stride * paddedLength(splats.count));
    for (const [k, offset] of offsets.entries()) {
      const plane = await inflated(planes[k]);
      for (let i = 0; i < plane.length; i++) bytes[i * stride + offset] = plane[i];
    }
    return bytes.buffer;
  };
  const padded = async (text, stride) => {
    const values = await inflated(text), bytes = new Uint8Array(stride * paddedLength(values.length / stride));
    bytes.set(values);
    return bytes.buffer;
  };
  return {
    places: new Uint16Array(await interleaved(splats.planes, 8, [0, 1, 2, 3, 4, 5, 6, 7])),
    shapes: new Uint32Array(await interleaved(splats.planes.slice(8), 16, [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 13])),
    chunks: new Float32Array(await padded(splats.chunks, 12)),
    palette: new Uint8Array(await padded(splats.palette, 3)),
  };
}

class Renderer {
  samples = 0;
  #gl; #splats; #programs; #textures; #targets = null;

  constructor(gl, splats, arrays) {
    this.#gl = gl;
    this.#splats = splats;
    if (splats.count > TEXTURE_WIDTH * gl.getParameter(gl.MAX_TEXTURE_SIZE)) {
      throw new Error("The scene is too large for this device's graphics.");
    }
    const table = (values, channels, ...kind) => this.#texture(TEXTURE_WIDTH, values.length / channels / TEXTURE_WIDTH, ...kind, values);
    this.#textures = {
      places: table(arrays.places, 4, gl.RGBA16UI, gl.RGBA_INTEGER, gl.UNSIGNED_SHORT),
      shapes: table(arrays.shapes, 4, gl.RGBA32UI, gl.RGBA_INTEGER, gl.UNSIGNED_INT),
      chunks: table(arrays.chunks, 3, gl.RGB32F, gl.RGB, gl.FLOAT),
      palette: table(arrays.palette, 3, gl.RGB8, gl.RGB, gl.UNSIGNED_BYTE),
    };
    const withDepth = (plane) => ({
      sample: this.#program(SPLAT_VERTICES, SPLAT_FRAGMENTS, plane),
      list: this.#program(WHOLE_CANVAS, LIST_CANDIDATES, plane),
      addResolved: this.#program(WHOLE_CANVAS, ADD_RESOLVED, plane),
    });
    this.#programs = {
      center: withDepth(0),
      plane: withDepth(1),
      shade: this.#program(WHOLE_CANVAS, SHADE_WINNER),
      place: this.#program(WHOLE_CANVAS, PLACE_WINNER),
      add: this.#program(WHOLE_CANVAS, ADD_SAMPLE),
      show: this.#program(WHOLE_CANVAS, SHOW_MEAN),
    };
    const corners = Uint16Array.from({ length: 6 * CHUNK }, (_, i) => 4 * Math.floor(i / 6) + [0, 1, 2, 2, 1, 3][i % 6]);
    gl.bindBuffer(gl.ELEMENT_ARRAY_BUFFER, gl.createBuffer());
    gl.bufferData(gl.ELEMENT_ARRAY_BUFFER, corners, gl.STATIC_DRAW);
  }

  // `looks` says how to draw each of the 65,536 labels.
  setLooks(looks) {
    const gl = this.#gl;
    gl.deleteTexture(this.#textures.looks ?? null);
    this.#textures.looks = this.#texture(TEXTURE_WIDTH, looks.length / TEXTURE_WIDTH, gl.R8UI, gl.RED_INTEGER, gl.UNSIGNED_BYTE, looks);
  }

  // Draws one more sample. Set `samples` to 0 first if anything has changed.
  addSample(camera, depthMode, seed, resolve = this.samples < RESOLVED_SAMPLES) {
    const gl = this.#gl, programs = { ...this.#programs, ...this.#programs[depthMode] };
    if (String(camera.size) !== String(this.#targets?.winners.size)) this.#resize(camera.size);
    const { winners, shaded, placed, lists, sums, next } = this.#targets;
    const values = {
      ...this.#splats, ...this.#textures, ...camera,
      winners: winners.texture, shaded: shaded.texture, placed: placed.texture, lists: lists.texture, sums: sums.texture,
      group: seed + (this.samples >> 2), turn: [0, 2, 1, 3][this.samples & 3] * 2 ** 30,
      kept: this.samples ? 1 : 0, weight: resolve ? RESOLVED_WEIGHT : 1,
    };
    const fill = (program, target) => (this.#use(program, target, values), gl.drawArrays(gl.TRIANGLES, 0, 3));

    gl.enable(gl.DEPTH_TEST);
    this.#use(programs.sample, winners, values);
    gl.clearBufferuiv(gl.COLOR, 0, [0, 0, 0, 0]);
    gl.clear(gl.DEPTH_BUFFER_BIT);
    gl.drawElementsInstanced(gl.TRIANGLES, 6 * CHUNK, gl.UNSIGNED_SHORT, 0, this.#splats.count / CHUNK);
    gl.disable(gl.DEPTH_TEST);
    fill(programs.shade, shaded);
    if (resolve) fill(programs.place, placed), fill(programs.list, lists);
    fill(resolve ? programs.addResolved : programs.add, next);
    Object.assign(this.#targets, { sums: next, next: sums });
    this.samples += 1;
  }

  // By default, on the canvas.
  show(buffer = null, { x, y } = { x: 0, y: 0 }) {
    const { texture, size } = this.#targets.sums, origin = [x, y];
    this.#use(this.#programs.show, { buffer, size, origin }, { sums: texture, origin });
    this.#gl.drawArrays(this.#gl.TRIANGLES, 0, 3);
  }

  // The commonest label near a point, given as fractions of the canvas's size; or -1 if nothing is there.
  labelAt([x, y]) {
    const gl = this.#gl, { size, buffer } = this.#targets.shaded, values = new Uint32Array(4 * 49), votes = new Map();
    gl.bindFramebuffer(gl.FRAMEBUFFER, buffer);
    gl.readPixels(x * size[0] - 3, (1 - y) * size[1] - 3, 7, 7, gl.RGBA_INTEGER, gl.UNSIGNED_INT, values);
    for (let i = 1; i < values.length; i += 4) votes.set(values[i] >>> 16, (votes.get(values[i] >>> 16) ?? 0) + 1);
    return [...votes].sort((a, b) => b[1] - a[1])[0][0] - 1;
  }

  #resize(size) {
    const gl = this.#gl, blocks = size.map((side) => ((side + 1) >> 2) + 1);
    for (const { texture, buffer, depth = null } of Object.values(this.#targets ?? {})) {
      gl.deleteTexture(texture), gl.deleteFramebuffer(buffer), gl.deleteTexture(depth);
    }
    const winners = this.#target(size, 1, gl.R32UI);
    winners.depth = this.#texture(...size, gl.DEPTH_COMPONENT32F, gl.DEPTH_COMPONENT, gl.FLOAT, null);
    gl.framebufferTexture2D(gl.FRAMEBUFFER, gl.DEPTH_ATTACHMENT, gl.TEXTURE_2D, winners.depth, 0);
    const lists = this.#target([3 * blocks[0], blocks[1]], 2), placed = this.#target(size, 2);
    const [shaded, sums, next] = [1, 1, 1].map((layers) => this.#target(size, layers));
    this.#targets = { winners, shaded, placed, lists, sums, next };
    this.samples = 0;
  }

  // Layers of a texture that one pass draws to. Its framebuffer is left bound.
  #target(size, layers, stored = this.#gl.RGBA32UI) {
    const gl = this.#gl, texture = gl.createTexture(), buffer = gl.createFramebuffer();
    const attachments = Array.from({ length: layers }, (_, i) => gl.COLOR_ATTACHMENT0 + i);
    gl.bindTexture(gl.TEXTURE_2D_ARRAY, texture);
    for (const filter of [gl.TEXTURE_MIN_FILTER, gl.TEXTURE_MAG_FILTER]) gl.texParameteri(gl.TEXTURE_2D_ARRAY, filter, gl.NEAREST);
    gl.texStorage3D(gl.TEXTURE_2D_ARRAY, 1, stored, ...size, layers);
    gl.bindFramebuffer(gl.FRAMEBUFFER, buffer);
    attachments.forEach((attachment, layer) => gl.framebufferTextureLayer(gl.FRAMEBUFFER, attachment, texture, 0, layer));
    gl.drawBuffers(attachments);
    if (gl.checkFramebufferStatus(gl.FRAMEBUFFER) !== gl.FRAMEBUFFER_COMPLETE && !gl.isContextLost()) {
      throw new Error("This device's graphics cannot draw a picture of this size.");
    }
    return { texture, buffer, size };
  }

  #texture(width, height, stored, format, type, values) {
    const gl = this.#gl, texture = gl.createTexture();
    gl.bindTexture(gl.TEXTURE_2D, texture);
    for (const filter of [gl.TEXTURE_MIN_FILTER, gl.TEXTURE_MAG_FILTER]) gl.texParameteri(gl.TEXTURE_2D, filter, gl.NEAREST);
    gl.texImage2D(gl.TEXTURE_2D, 0, stored, width, height, 0, format, type, values);
    return texture;
  }

  #program(vertices, fragments, plane = 0) {
    const gl = this.#gl, program = gl.createProgram(), { degree, antialiased } = this.#splats;
    const defined = { PLANE: plane, COEFFICIENTS: (degree + 1) ** 2 - 1, ANTIALIASED: antialiased };
    const head = ["#version 300 es", ...Object.entries(defined).map((pair) => `#define ${pair.join(" ")}`), COMMON];
    const shaders = [[gl.VERTEX_SHADER, vertices], [gl.FRAGMENT_SHADER, fragments]].map(([kind, source]) => {
      const shader = gl.createShader(kind);
      gl.shaderSource(shader, [...head, source].join("\n"));
      gl.compileShader(shader);
      gl.attachShader(program, shader);
      return shader;
    });
    gl.linkProgram(program);
    if (!gl.getProgramParameter(program, gl.LINK_STATUS)) {
      throw new Error(`This device's graphics cannot run the viewer. ${shaders.map((s) => gl.getShaderInfoLog(s)).join(" ")}`);
    }
    const count = gl.getProgramParameter(program, gl.ACTIVE_UNIFORMS);
    const uniforms = Array.from({ length: count }, (_, i) => gl.getActiveUniform(program, i));
    return { program, uniforms: uniforms.map(({ name, type }) => [name, type, gl.getUniformLocation(program, name)]) };
  }

  #use({ program, uniforms }, { buffer, size, origin = [0, 0] }, values) {
    const gl = this.#gl;
    let unit = 0;
    gl.useProgram(program);
    gl.bindFramebuffer(gl.FRAMEBUFFER, buffer);
    gl.viewport(...origin, ...size);
    for (const [name, type, location] of uniforms) {
      const value = values[name];
      if (value instanceof WebGLTexture) {
        gl.activeTexture(gl.TEXTURE0 + unit);
        gl.bindTexture(type === gl.UNSIGNED_INT_SAMPLER_2D_ARRAY ? gl.TEXTURE_2D_ARRAY : gl.TEXTURE_2D, value);
        gl.uniform1i(location, unit++);
      } else if (type === gl.FLOAT_MAT3) gl.uniformMatrix3fv(location, true, value.flat());
      else if (type === gl.UNSIGNED_INT) gl.uniform1ui(location, value);
      else gl[`uniform${value.length ?? 1}fv`](location, [value].flat());
    }
  }
}
