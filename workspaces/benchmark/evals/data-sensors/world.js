import { between, names, pick, shuffled, sometimes, times } from "../shared/chance.js";
import { saveJson, toCsv } from "../shared/data.js";

const FROM_CELSIUS = {
  C: (degrees) => degrees,
  F: (degrees) => degrees * 1.8 + 32,
  K: (degrees) => degrees + 273.15,
};

/** Writes the sensors and their readings, and returns the good ones. */
export async function world() {
  const sites = names(4), ceilings = times(4, () => between(28, 45));
  const sensors = names(14, "s-").map((id, index) => ({
    id,
    site: sites[index % 4],
    unit: "CFK"[index % 3],
    no_reading: pick([-999, 9999, 555]),
    faulty: index >= 12,
  }));
  const readings = sensors.flatMap((sensor, index) =>
    times(
      80,
      () => ({
        ...sensor,
        celsius: between(2, sensor.faulty ? 90 : ceilings[index % 4]),
        lost: sometimes(0.08),
      }),
    )
  );
  const rows = shuffled(readings).map((
    { id, unit, celsius, lost, no_reading },
  ) => [id, lost ? no_reading : FROM_CELSIUS[unit](celsius).toFixed(2)]);
  await saveJson("data/sensors.json", shuffled(sensors));
  await Deno.writeTextFile("data/readings.csv", toCsv([["sensor", "value"], ...rows]));
  return readings.filter((reading) => !reading.lost && !reading.faulty);
}
