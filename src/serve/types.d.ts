// The JSON that the page and the server exchange.

/** As in variant.rs. */
interface Variant {
  name: string;
  settings: Record<string, string>;
  losses: Loss[];
}

interface Loss {
  place: string;
  at: string;
  length: string | null;
  is_of_unit: boolean;
}

/** As `report::page::racks` writes it. Cells are indexed by lane and then by moment, and loads by supply and then by moment. */
interface RackFigures {
  moments: { millis: number; text: string }[];
  middle: number;
  layers: { name: string; title: string; unit: string; range: number[]; cells: (number | null)[][] }[];
  loads: Record<string, number[]>;
}
