// The report's data, its pictures, and its table of the fields that were flagged or left out.

const TABLES = JSON.parse(byId("tables").textContent);
const PICTURES = rowsOf(JSON.parse(byId("pictures").textContent));
const NOTED_FIELDS = rowsOf(TABLES.left_out);
// `paracount review` shows this page in a frame.
const IN_REVIEW = parent !== window && location.protocol === "http:";

const reviewButton = (text, place) => (IN_REVIEW ? element("button", { onclick: () => parent.postMessage(place, location.origin) }, text) : null);

// A click enlarges it. `place` is where it lies in its field.
function jpeg(picture, alt, place) {
  const src = `data:image/jpeg;base64,${picture.jpeg}`, dialog = byId("enlarged");
  const onclick = () => {
    dialog.replaceChildren(element("img", { src, alt }), element("p", {}, alt, " ", place && reviewButton("Open in its field", place)));
    dialog.showModal();
  };
  return element("img", { src, alt, onclick, className: "enlarges", tabIndex: 0, onkeydown: event => event.key === "Enter" && onclick() });
}

byId("enlarged").onclick = () => byId("enlarged").close();
byId("how-to-review").hidden = IN_REVIEW;
if (NOTED_FIELDS.length) {
  sortableTable(byId("left-out-table"), [
    { heading: "Folder", key: "plate", text: true },
    { heading: "Field", key: "field", text: true },
    { heading: "In the figures", key: "counted", show: row => (row.counted ? "yes" : "no") },
    { heading: "Reason", key: "reason", text: true },
  ], NOTED_FIELDS, ({ plate, field }) => IN_REVIEW && parent.postMessage({ plate, field }, location.origin));
}
