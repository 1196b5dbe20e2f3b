import { fromCsv, readJson } from "../shared/data.js";

const TO_CELSIUS = { C: (value) => value, F: (value) => (value - 32) / 1.8, K: (value) => value - 273.15 };

export async function read() {
  const sensors = new Map((await readJson("data/sensors.json")).map((sensor) => [sensor.id, sensor]));
  return fromCsv(await Deno.readTextFile("data/readings.csv"))
    .map((row) => ({ ...sensors.get(row.sensor), value: Number(row.value) }))
    .filter((reading) => !reading.faulty && reading.value !== reading.no_reading)
    .map(({ site, unit, value }) => ({ site, celsius: Math.round(TO_CELSIUS[unit](value)) }));
}
