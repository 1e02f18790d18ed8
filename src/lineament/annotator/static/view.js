"use strict";
// The canvas: zoom, pan and drawing. Image coordinates have (0, 0) at the first pixel's centre.

const CHI_SQUARE_90 = 4.605;
const GRAB_RADIUS = 12;
const COLOURS = {
  pinned: "#5ee08a", proposed: "#ffe14d", missing: "#ff8a80", ellipse: "#50beff", line: "#ffffff66",
};

class View {
  constructor(canvas) {
    Object.assign(this, { canvas, image: null, zoom: 1, x: 0, y: 0 });
  }

  show(image) {
    this.image = image;
    this.fit();
  }

  fit() {
    if (!this.image) return;
    const { clientWidth: width, clientHeight: height } = this.canvas;
    this.zoom = Math.min(width / this.image.width, height / this.image.height);
    this.x = (width - this.zoom * this.image.width) / 2;
    this.y = (height - this.zoom * this.image.height) / 2;
  }

  zoomAbout(factor, [x, y]) {
    const zoom = Math.min(Math.max(this.zoom * factor, 0.01), 64);
    this.x = x - ((x - this.x) * zoom) / this.zoom;
    this.y = y - ((y - this.y) * zoom) / this.zoom;
    this.zoom = zoom;
  }

  reveal(point) {
    const [x, y] = this.toScreen(point), { clientWidth: width, clientHeight: height } = this.canvas;
    if (x > 0 && y > 0 && x < width && y < height) return;
    this.x += width / 2 - x;
    this.y += height / 2 - y;
  }

  toScreen([x, y]) {
    return [this.x + (x + 0.5) * this.zoom, this.y + (y + 0.5) * this.zoom];
  }

  toImage([x, y]) {
    return [(x - this.x) / this.zoom - 0.5, (y - this.y) / this.zoom - 0.5];
  }

  nearest(points, [x, y]) {
    let best = null, least = GRAB_RADIUS;
    points.forEach((point, index) => {
      if (point[0] === null) return;
      const [u, v] = this.toScreen(point), apart = Math.hypot(u - x, v - y);
      if (apart < least) [best, least] = [index, apart];
    });
    return best;
  }

  draw({ points, kinds, names, covariance, outline, chosen, ruler }) {
    const canvas = this.canvas, pen = canvas.getContext("2d"), ratio = devicePixelRatio;
    canvas.width = canvas.clientWidth * ratio;
    canvas.height = canvas.clientHeight * ratio;
    if (!this.image) return;
    pen.scale(ratio, ratio);
    pen.imageSmoothingEnabled = this.zoom < 8;
    pen.drawImage(this.image, this.x, this.y, this.zoom * this.image.width, this.zoom * this.image.height);
    const present = (index) => kinds[index] === "pinned" || kinds[index] === "proposed";
    for (const line of outline) this.line(pen, line.filter(present).map((i) => points[i]), COLOURS.line);
    this.line(pen, ruler, COLOURS.ellipse);
    for (const end of ruler) this.dot(pen, end, COLOURS.ellipse, 3);
    pen.font = "12px system-ui, sans-serif";
    points.forEach((point, index) => {
      if (point[0] === null) return;
      if (covariance && kinds[index] === "proposed") this.ellipse(pen, point, covariance[index]);
      this.dot(pen, point, COLOURS[kinds[index]], index === chosen ? 4.5 : 2.5);
      if (index !== chosen && points.length > 30) return;
      const [x, y] = this.toScreen(point);
      pen.lineWidth = 3;
      pen.strokeText(names[index], x + 8, y - 8);
      pen.fillText(names[index], x + 8, y - 8);
    });
  }

  line(pen, points, colour) {
    Object.assign(pen, { strokeStyle: colour, lineWidth: 1 }).beginPath();
    for (const point of points) pen.lineTo(...this.toScreen(point));
    pen.stroke();
  }

  dot(pen, point, colour, radius) {
    Object.assign(pen, { fillStyle: colour, strokeStyle: "#000", lineWidth: 2 }).beginPath();
    pen.arc(...this.toScreen(point), radius, 0, 2 * Math.PI);
    pen.stroke();
    pen.fill();
  }

  ellipse(pen, point, [[xx, xy], [, yy]]) {
    const middle = (xx + yy) / 2, half = Math.hypot((xx - yy) / 2, xy);
    const radius = (variance) => this.zoom * Math.sqrt(CHI_SQUARE_90 * Math.max(variance, 0));
    const turn = Math.atan2(2 * xy, xx - yy) / 2;
    Object.assign(pen, { strokeStyle: COLOURS.ellipse, lineWidth: 1.5 }).beginPath();
    pen.ellipse(...this.toScreen(point), radius(middle + half), radius(middle - half), turn, 0, 2 * Math.PI);
    pen.stroke();
  }
}
