// The shared page in a VR headset, through WebXR. The visitor starts at the page's camera, upright and at true size.

const METRES_A_SECOND = 1.2, SNAP_TURN = Math.PI / 6, DEAD_ZONE = 0.2;

// One eye's camera. `stand` is a level pose, which is where the origin of the headset's space lies in the scene.
function eyeCamera({ transform: { matrix }, projectionMatrix: p }, { width, height }, stand, up, unitsAMetre) {
  const { right, forward } = axesOf(stand, up);
  const column = (n) => add(add(scaled(right, matrix[4 * n]), up, matrix[4 * n + 1]), forward, -matrix[4 * n + 2]);
  return {
    rotation: [column(0), scaled(column(1), -1), scaled(column(2), -1)],
    eye: add(stand.eye, column(3), unitsAMetre),
    focal: [(p[0] * width) / 2, (p[5] * height) / 2],
    centre: [((1 - p[8]) * width) / 2, ((1 + p[9]) * height) / 2], // an eye sees farther outwards than inwards
    size: [width, height],
  };
}

// Calls draw(camera, framebuffer, viewport) for each eye of each frame, with at most `mostPixels` an eye.
// Resolves when the visitor leaves.
async function visitInHeadset(gl, { pose, up, walls, unitsAMetre, mostPixels }, draw) {
  const session = await navigator.xr.requestSession("immersive-vr");
  const ended = new Promise((resolve) => session.addEventListener("end", resolve));
  try {
    await gl.makeXRCompatible();
    const options = { antialias: false, depth: false, alpha: false }, usual = new XRWebGLLayer(session, gl, options);
    const framebufferScaleFactor = Math.sqrt((2 * mostPixels) / (usual.framebufferWidth * usual.framebufferHeight));
    const layer = framebufferScaleFactor < 1 ? new XRWebGLLayer(session, gl, { ...options, framebufferScaleFactor }) : usual;
    session.updateRenderState({ baseLayer: layer });
    const space = await session.requestReferenceSpace("local");
    let stand = { ...pose, target: add(pose.eye, cross(up, axesOf(pose, up).right)) };
    let before = null, wasTurning = false, selecting = 0;
    session.addEventListener("selectstart", () => (selecting += 1));
    session.addEventListener("selectend", () => (selecting = Math.max(0, selecting - 1)));

    // The left stick walks where the head faces, and so does a held trigger or pinch. The right one turns in steps.
    function steer(head, seconds) {
      const stick = (hand) => {
        const axes = [...session.inputSources].find((source) => source.handedness === hand)?.gamepad?.axes ?? [];
        return [axes[2], axes[3]].map((value) => (Math.abs(value) > DEAD_ZONE ? value : 0));
      };
      const [[aside, back], [turn, sink]] = [stick("left"), stick("right")];
      const ahead = unit(cross(up, head.rotation[0])), isTurning = Math.abs(turn) > 0.6;
      const way = add(add(scaled(ahead, Math.min(1, selecting) - back), cross(ahead, up), aside), up, Math.abs(sink) > 0.6 ? -sink : 0);
      const step = scaled(way, METRES_A_SECOND * seconds * unitsAMetre);
      const angle = isTurning && !wasTurning ? Math.sign(turn) * SNAP_TURN : 0;
      const moved = (point) => {
        const from = add(point, head.eye, -1), level = add(from, up, -dot(from, up));
        return add(add(point, level, Math.cos(angle) - 1), cross(level, up), Math.sin(angle));
      };
      const shift = meetsWall(walls, head.eye, add(head.eye, step)) ? [0, 0, 0] : step;
      stand = { ...stand, eye: add(moved(stand.eye), shift), target: add(moved(stand.target), shift) };
      wasTurning = isTurning;
    }

    session.requestAnimationFrame(function each(now, frame) {
      session.requestAnimationFrame(each);
      const viewer = frame.getViewerPose(space), seconds = Math.min(0.1, (now - (before ?? now)) / 1000);
      before = now;
      if (!viewer) return;
      const head = { transform: viewer.transform, projectionMatrix: viewer.views[0].projectionMatrix };
      steer(eyeCamera(head, {}, stand, up, unitsAMetre), seconds);
      for (const view of viewer.views) {
        const viewport = layer.getViewport(view);
        if (viewport.width) draw(eyeCamera(view, viewport, stand, up, unitsAMetre), layer.framebuffer, viewport);
      }
    });
  } catch (error) {
    await session.end();
    throw error;
  }
  await ended;
}
