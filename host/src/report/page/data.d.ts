// The JSON that report/mod.rs puts into the page.

interface Data {
  file: string;
  info: Info;
  timeline: { rows: PackedRow[]; labels: [name: string, line: string, failed: boolean][] };
  launches: {
    list: [numbers: number[], calls: number[], names: number[], args: number[], times: (number | null)[]];
    names: [name: string, source: number][];
    arguments: (number[] | null)[];
    values: string[][];
    sources: [title: string, text: string][];
  };
  previews: { title: string; about: string; card: Card }[];
  host: {
    functions: Record<string, { calls: number; total_ns: number; longest_ns: number }>;
    builds: { call: number; program: string; kernels: string[]; time_ns: number }[];
  };
  leak_count: number;
  inside: null | {
    check: { verdict: string | null; reason: string | null; findings: Finding[]; launches: number; device: string; remarks: string[] };
    values: Bucket[];
    launches: { launch: number; args: ArgumentView[]; cards: number[][] }[];
    cards: Card[];
  };
  profile: null | { device: string; passes: number; consistent: boolean; counters: { name: string; unit: string }[]; launches: Measured[] };
  diff: null | { findings: Finding[]; races: Finding[]; reference: string; against: string; reason: string | null; changes: Change[]; errors: Bucket[] };
}

/** The part of `gputape info --json` that the page shows. */
interface Info {
  calls: number;
  launches: number;
  submissions: number;
  duration_ns: number;
  command: string[];
  exit_code: number | null;
  signal: number | null;
  problems: string[];
  unreplayable: string[];
  unfinished: { call: number; name: string; tid: number; kernels: string[] }[];
  errors: { name: string; status: string; count: number; call: number }[];
  failed_builds: { call: number; log: string }[];
  leaks: { object: string; references: number; call: number }[];
  devices: { name: string; platform: string; used: boolean }[];
  kernel_devices: { driver: string; name: string }[];
  memory: { peak_bytes: number; uploaded_bytes: number; read_back_bytes: number };
  gpu_memory: { peak_bytes: number };
}

interface PackedRow { name: string; is_device: boolean; start: number[]; call: number[]; length: number[]; label: number[] }
interface Row { name: string; isDevice: boolean; start: Float64Array; end: Float64Array; call: Float64Array; length: number[]; label: number[] }
type Launch = [number: number, call: number, name: number, args: number, time: number | null];
interface Measured { launch: number; call: number; time_ns: number | null; counters: Record<string, number | null>; unavailable: Record<string, string> }
interface Bucket { launch: number; range: number[] | null; nan: number; inf: number; error: number }
interface ArgumentView { index: number; name: string; object: string | null; bytes: number | null; changed: number | null }

interface Card {
  type: string;
  shape: number[];
  summary: { nan: number; inf: number; min: unknown; max: unknown; mean: number | null };
  histogram: number[];
  start: number;
  values: (number | string)[];
  picture: string | null;
}

interface Change {
  kind: string;
  kernel: string;
  launch: number | null;
  against_launch: number | null;
  arg: number | null;
  parameter: string | null;
  reference: unknown;
  against: unknown;
  diff: string | null;
}

interface Finding {
  launch: number | null;
  call: number;
  name: string;
  kernel: string | null;
  arg: number | null;
  parameter: string | null;
  object: string | null;
  kind: string;
  reason?: string;
  element?: number | null;
  lines?: { file: string; line: number; text: string }[];
  result?: { call: number; object: string } | null;
  inputs?: string[];
  count?: number;
  total?: number;
  max_abs?: number | null;
  elements?: { index: number; reference: unknown; against: unknown }[];
}

interface Column<T> {
  title: string;
  /** What it sorts by. Null comes last. */
  key(item: T): number | string | null;
  show?(item: T): Node | string;
  isText?: boolean;
}
