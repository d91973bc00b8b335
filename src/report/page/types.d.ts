// The types of the scripts that reports and the page of `serve` share.

declare const Plotly: any;

/** As `time_axis` in chart.rs writes it. `unit` is in milliseconds. */
interface TimeAxis {
  start: string | null;
  unit: number;
}
