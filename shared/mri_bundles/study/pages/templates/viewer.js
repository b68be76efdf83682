const WHEEL_PIXELS_PER_SLICE = 100, WHEEL_NOTCH = 50, DRAG_PIXELS_PER_DOUBLING = 250, KEY_PAN_PIXELS = 40;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** Whether a key press is ours to act on, and not the browser's or a text box's. */
const isShortcut = (event) =>
  !(event.ctrlKey || event.metaKey || event.altKey || event.target.matches("textarea, select, input[type=text]"));

/**
 * Two panes that share their slice, zoom, position and window.
 *
 * A page on disk may draw a picture file but not read its pixels, so the window is a CSS filter.
 */
class Viewer {
  constructor(root) {
    this.panes = [...root.querySelectorAll(".pane")];
    this.missing = root.querySelector(".missing");
    this.inputs = root.querySelector(".controls").elements;
    this.wheeled = 0;
    this.centre = [0, 0];
    root.oninput = () => this.draw();
    root.onpointerup = (event) => event.target.blur(); // or the slider would keep the arrow keys
    this.inputs.restart.onclick = () => this.reset();
    root.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    for (const pane of this.panes) {
      pane.onpointerdown = (event) => this.drag(pane, event);
      pane.oncontextmenu = (event) => event.preventDefault();
    }
    new ResizeObserver(() => this.draw()).observe(this.panes[0]);
  }

  /**
   * `scene` has `shape` (slices, rows, columns) and a pixel's `aspect`, and may have a `marker` and the `field` around it.
   * Each of the two `sides` has a `name`, a `note`, the `source` of its contact sheet, and may have its `first` slice there.
   */
  show(scene, sides) {
    this.scene = scene;
    this.inputs.slice.max = scene.shape[0] - 1;
    this.inputs.slice.disabled = scene.shape[0] === 1;
    this.inputs.ring.parentElement.hidden = !scene.marker;
    this.load(sides);
    this.reset();
  }

  /** Change the pictures and keep the view. */
  load(sides) {
    this.missing.hidden = true;
    this.sides = sides.map((side, index) => {
      const image = Object.assign(new Image(), { src: side.source, onload: () => this.draw() });
      image.onerror = () => {
        this.missing.textContent = `The picture ${side.source} is missing. Keep its folder beside this page.`;
        this.missing.hidden = false;
      };
      this.panes[index].querySelector(".label b").textContent = side.name;
      this.panes[index].querySelector(".label span").textContent = side.note;
      return { image, first: side.first ?? 0 };
    });
    this.draw();
  }

  reset() {
    const { shape: [slices, rows, columns], marker, field } = this.scene;
    const closeUp = marker && field;
    this.inputs.slice.value = marker ? marker.slice : Math.floor(slices / 2);
    this.inputs.zoom.value = closeUp ? Math.log2(columns / field) : 0;
    this.inputs.brightness.value = this.inputs.contrast.value = this.wheeled = 0;
    this.centre = closeUp ? [marker.column + 0.5, marker.row + 0.5] : [columns / 2, rows / 2];
    this.draw();
  }

  /** Screen pixels per image pixel, across and down. */
  get scale() {
    const { shape: [, rows, columns], aspect } = this.scene, { clientWidth, clientHeight } = this.panes[0];
    const across = Math.min(clientWidth / columns, clientHeight / (rows * aspect)) * 2 ** this.inputs.zoom.value;
    return [across, across * aspect];
  }

  draw() {
    const { clientWidth: width, clientHeight: height } = this.panes[0];
    if (!this.scene || !width || !height) return;
    const { shape: [slices, rows, columns], marker } = this.scene, [across, down] = this.scale;
    const slice = this.inputs.slice.valueAsNumber;
    const inView = (at, size, half) => clamp(at, Math.min(half, size / 2), Math.max(size - half, size / 2));
    this.centre = [inView(this.centre[0], columns, width / 2 / across), inView(this.centre[1], rows, height / 2 / down)];
    const left = width / 2 - this.centre[0] * across, top = height / 2 - this.centre[1] * down;
    this.inputs.place.value = `${slice + 1} of ${slices}`;

    this.panes.forEach((pane, index) => {
      const canvas = pane.querySelector("canvas"), ring = pane.querySelector(".ring"), { image, first } = this.sides[index];
      Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio }); // this also clears it
      canvas.style.filter = `brightness(${2 ** this.inputs.brightness.value}) contrast(${2 ** this.inputs.contrast.value})`;
      if (image.complete && image.naturalWidth) {
        const context = Object.assign(canvas.getContext("2d"), { imageSmoothingQuality: "high" });
        const perRow = image.naturalWidth / columns, cell = first + slice;
        context.scale(devicePixelRatio, devicePixelRatio);
        context.drawImage(
          image, (cell % perRow) * columns, Math.floor(cell / perRow) * rows, columns, rows,
          left, top, columns * across, rows * down,
        );
      }
      ring.hidden = !(marker && this.inputs.ring.checked);
      if (marker) {
        ring.classList.toggle("elsewhere", slice !== marker.slice);
        ring.style.left = `${left + (marker.column + 0.5) * across}px`;
        ring.style.top = `${top + (marker.row + 0.5) * down}px`;
        ring.style.width = `${2 * marker.radius * across}px`;
      }
    });
  }

  adjust(name, step) {
    this.inputs[name].valueAsNumber += step;
    this.draw();
  }

  pan(right, down) {
    this.centre = [this.centre[0] - right / this.scale[0], this.centre[1] - down / this.scale[1]];
    this.draw();
  }

  wheel(event) {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? WHEEL_PIXELS_PER_SLICE / 3 : 1); // a notch is three lines
    if (event.ctrlKey || event.metaKey) return this.zoomAt(event, -clamp(pixels, -25, 25) / 100); // a pinch, too
    // A trackpad's many small steps add up. A mouse's notch is one slice, whatever its size on this computer.
    const distance = pixels / WHEEL_PIXELS_PER_SLICE;
    this.wheeled = Math.abs(pixels) <= WHEEL_NOTCH ? this.wheeled + distance : Math.round(distance);
    const slices = Math.trunc(this.wheeled * 1.000001);
    this.wheeled -= slices;
    this.adjust("slice", slices);
  }

  /** The point under the pointer stays where it is. */
  zoomAt(event, step) {
    const box = (event.target.closest(".pane") ?? this.panes[0]).getBoundingClientRect(), before = this.scale[0];
    this.inputs.zoom.valueAsNumber += step;
    const growth = this.scale[0] / before - 1;
    this.pan((box.x + box.width / 2 - event.clientX) * growth, (box.y + box.height / 2 - event.clientY) * growth);
  }

  drag(pane, start) {
    let last = start;
    pane.setPointerCapture(start.pointerId);
    pane.onlostpointercapture = () => (pane.onpointermove = null);
    pane.onpointermove = (event) => {
      const right = event.clientX - last.clientX, down = event.clientY - last.clientY;
      last = event;
      if (start.button !== 2 && !start.shiftKey) return this.pan(right, down);
      this.adjust("contrast", right / DRAG_PIXELS_PER_DOUBLING);
      this.adjust("brightness", -down / DRAG_PIXELS_PER_DOUBLING);
    };
  }

  /** Act on a key of the viewer's, or on one of the `page`'s own: an object of functions by key. */
  key(event, page) {
    const adjusting = (name, step) => () => this.adjust(name, step);
    const panning = (right, down) => () => this.pan(right * KEY_PAN_PIXELS, down * KEY_PAN_PIXELS);
    const shifted = { arrowleft: panning(-1, 0), arrowright: panning(1, 0), arrowup: panning(0, -1), arrowdown: panning(0, 1) };
    const keys = {
      arrowup: adjusting("slice", -1), arrowdown: adjusting("slice", 1),
      pageup: adjusting("slice", -5), pagedown: adjusting("slice", 5),
      "+": adjusting("zoom", 0.25), "=": adjusting("zoom", 0.25), "-": adjusting("zoom", -0.25),
      w: adjusting("brightness", 0.1), s: adjusting("brightness", -0.1),
      d: adjusting("contrast", 0.1), a: adjusting("contrast", -0.1),
      h: () => this.inputs.ring.click(), r: () => this.reset(),
      ...page, ...(event.shiftKey ? shifted : {}),
    };
    const action = keys[event.key.toLowerCase()], onSlider = event.target.type === "range" && event.key.startsWith("Arrow");
    if (!action || onSlider || !isShortcut(event)) return;
    event.preventDefault();
    action();
  }
}
