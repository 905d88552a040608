// What a reader would stumble over, as the page is laid out now.
() => {
  const faults = [];
  const root = document.documentElement;
  if (root.scrollWidth > root.clientWidth) faults.push(`${root.scrollWidth} pixels wide`);
  if (document.querySelector("h1 .verdict").getBoundingClientRect().bottom > innerHeight / 2) {
    faults.push("the verdict is not at the top");
  }

  const pixel = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const known = new Map();
  const luminance = (colour) => {
    if (!known.has(colour)) {
      pixel.fillStyle = colour;
      pixel.fillRect(0, 0, 1, 1);
      const [r, g, b] = [...pixel.getImageData(0, 0, 1, 1).data]
        .map((value) => value / 255)
        .map((value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4));
      known.set(colour, 0.2126 * r + 0.7152 * g + 0.0722 * b);
    }
    return known.get(colour);
  };
  const ground = (element) => {
    const colour = getComputedStyle(element).backgroundColor;
    return /^rgba.*, 0\)$/.test(colour) ? ground(element.parentElement) : colour;
  };
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const { data, parentElement: holder } = texts.currentNode;
    if (!data.trim() || !holder.checkVisibility()) continue;
    const [dark, light] = [getComputedStyle(holder).color, ground(holder)].map(luminance).sort((a, b) => a - b);
    // WCAG's level AA.
    if ((light + 0.05) / (dark + 0.05) < 4.5) faults.push(`low contrast: ${data}`);
  }

  for (const control of document.querySelectorAll("a, button, input, select")) {
    const name = control.ariaLabel || (control.labels?.[0] ?? control).textContent;
    if (!name.trim()) faults.push(`no label: ${control.outerHTML}`);
  }
  for (const link of document.querySelectorAll('a[href^="#"]')) {
    if (!document.getElementById(link.hash.slice(1))) faults.push(`leads nowhere: ${link.hash}`);
  }
  return faults;
}
