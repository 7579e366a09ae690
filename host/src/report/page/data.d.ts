// The JSON that report/mod.rs puts into the page.

interface Data {
  file: string;
  info: Info;
  timeline: { rows: PackedRow[]; labels: [name: string, line: string, failed: boolean][] };
  launches: { list: Launch[]; names: string[]; arguments: string[][][]; sources: [title: string, text: string][] };
  previews: Preview[];
  profile: null | { device: string; passes: number; consistent: boolean; counters: { name: string; unit: string }[]; launches: Measured[] };
  diff: null | { findings: Finding[]; races: Finding[]; reference: string; against: string };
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
type Launch = [number: number, call: number, name: number, args: number, source: number, time: number | null];
interface Measured { launch: number; call: number; time_ns: number | null; counters: Record<string, number | null>; unavailable: Record<string, string> }
interface Preview { title: string; about: string; values: (number | string)[]; picture: null | [width: number, hex: string] }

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
