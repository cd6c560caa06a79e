// The table of wells.

sortableTable(byId("well-table"), Object.keys(TABLES.wells).map(key => {
  const text = key === "plate" || key === "well", heading = `${key[0].toUpperCase()}${key.slice(1).replaceAll("_", " ")}`;
  return { heading, key, text, show: row => (text ? row[key] : whole(row[key])) };
}), rowsOf(TABLES.wells), () => {}, 24);
