// The admin API's replies, as far as the dashboard reads them, and the dashboard's own shapes.

interface Key { app: string; id: string }
interface Tally { inSync: number; behind: number; rejecting: number }

interface Verdict { tone: Tone; text: string }
interface Warning { kind: string; tone: Tone; title: string; lines: string[]; services?: string[] }
interface Unanswered { node: string; reason: string }

interface Status {
  node: string; version: string; startedAt: string; now: string;
  caller: { name?: string; mayOperate: boolean; mayRegister: boolean };
  notReady?: string;
  verdicts: { services: Verdict; proxies: Verdict; selfPreservation: Verdict; node: Verdict; members: Record<string, Verdict> };
  warnings: Warning[];
  facts: { name: string; text: string }[];
  instances: number; services: number; endpoints: number; lapsed: number;
  proxies: Tally; fleet: Tally & { disconnected: number };
  selfPreservation: { enabled: boolean; on: boolean; silent: number; held: number };
  policyDigest: string;
  cluster: { mode: "single" | "etcd" | "peer" | "mirror"; members: Member[] };
}

interface Member {
  name: string; url: string; foreign?: boolean; lastContact?: string;
  version?: string; policyDigest?: string; policyDiffers?: boolean; instances: number; proxies: Tally;
}

interface MigrationView {
  name: string; callers: unknown[] | null;
  services: { name: string; port?: number; state: string; reason?: string; sidecars: { accepted: number; pending: number; rejecting: number } }[] | null;
}

interface Service {
  name: string; health: "no-endpoints" | "empty" | "failing" | "degraded" | "healthy"; reason?: string;
  instances: number; up: number; drained: number; silent: number; endpoints: number;
  static?: boolean; zones: Record<string, number>;
}
interface Services { services: Service[]; total: number; next?: string }
interface Placement { instance: Key; reason?: string; address?: string; zone?: string }
interface ServiceReport extends Service { verdict: string; policy: string; placements: Placement[]; watchers: Proxies }

interface Lease {
  intervalSeconds: number; durationSeconds: number; renewedSecondsAgo: number;
  secondsLeft?: number; silent?: boolean; held?: string;
}
interface Instance extends Key {
  hostName: string; address: string; zone?: string; services: string[];
  status: string; ownStatus: string; override?: string; overridden?: Cause; routed: boolean; reason?: string; suspect?: string; avoided?: boolean;
  lastIn?: string[]; imported?: string; lease: Lease; registeredAt: string; registrant?: string; metadata?: Record<string, string>;
  homePageUrl?: string; statusPageUrl?: string; healthCheckUrl?: string;
}
interface Instances { instances: Instance[]; total: number; next?: string; lapsed?: Lapsed[]; gone?: RegistryEvent[] }
interface Lapsed extends Key, Cause { address: string; override: string; until: string }

type Outcome = "ok" | "warning" | "stop";
interface Explanation extends Key {
  verdict: string; outcome: Outcome; steps: { name: string; outcome: Outcome; text: string }[];
  instance: Instance | null; lapsed?: Lapsed; watchers: Proxies; events: RegistryEvent[];
}

interface MeshProxy {
  id: string; cluster: string; address: string; client: string; role: string; zone?: string; protocol: string;
  node: string; since: string; state: "in-sync" | "behind" | "rejecting" | "disconnected";
  rejection?: string; reason?: string; reports?: "full" | "counts"; sends?: "yes" | "standby" | "no" | "unknown";
}
interface Proxies extends Tally {
  proxies: MeshProxy[]; total: number; disconnected: number; unanswered: Unanswered[];
}

interface Cause { at: string; source: string; by?: string; from?: string }
interface RegistryEvent extends Key, Cause { kind: string; address: string; status?: string; subject?: string; detail?: string }
interface Sample { at: string; heartbeatsPerSecond: number; evictions: number; ackSecondsP50?: number; ackSecondsP99?: number }
interface Samples { intervalSeconds: number; samples: Sample[] }

/** Some calls to one service, over the last minute. */
interface Calls {
  service: string; caller?: string; version?: string; instance?: string;
  succeeded: number; encrypted?: number; rate: number; errors: number; p50Ms?: number; p95Ms?: number; p99Ms?: number;
  health: "ok" | "degraded" | "failing"; trouble?: string;
}
interface Traffic { rows: Calls[]; proxies: { reporting: number; notReporting: number }; unanswered: Unanswered[] | null; refusals?: InboundRefusal[] }
interface InboundRefusal { app: string; caller: string; reason: "not-allowed" | "would-refuse" | "over-limit"; calls: number }
interface Protection { state: "no-rules" | "no-instances" | "dry-run" | "not-enforced" | "enforced"; verdict: string; gaps: string[] }
interface Callers { callers: { name: string; credential?: string; secondsAgo: number }[] | null; since: string }

type RolloutAction = "promote" | "abort" | "retry";
interface RolloutSide { calls: number; failed: number; cause?: string; p50Ms?: number; p95Ms?: number }
interface RolloutVersion { version: string; role: string; instances: number; percent: number }
interface Rollout {
  service: string; state: "steady" | "in-progress" | "promoted" | "rolled-back" | "unjudged";
  tone: Tone; verdict: string; reason: string;
  version: string; from: string[] | null; step?: number; steps: number[]; secondsAgo: number;
  versions: RolloutVersion[] | null; evidence: { new: RolloutSide; old: RolloutSide }; actions: RolloutAction[] | null;
}

/** What each route that reads answers with. */
interface Replies {
  status: Status; history: Samples; services: Services; service: ServiceReport; instances: Instances;
  instance: Explanation; proxies: Proxies; events: { events: RegistryEvent[] };
  traffic: Traffic; "traffic/callers": Callers; rollouts: { rollouts: Rollout[] }; rollout: Rollout; protection: Protection;
  migration: { views: MigrationView[]; problems: string[] };
}

interface Change { result: string; unserved: string[] }

/** What each route that changes something answers with. */
interface Outcomes extends Record<`rollout/${RolloutAction}`, Rollout> {
  drain: Change; undrain: Change; evict: Change; release: { evicted: number; unanswered: Unanswered[] };
}

/** What a dialog asks. With no run, there is nothing left to do. run returns a sentence on what happened. */
interface Question { label: string; subject: string; effect: string; warning?: string; danger?: boolean; run?: () => Promise<string> }

/** The links of the focus, and every link if there are few. */
interface Graph { services: Traffic; focus: string; inbound: Calls[]; outbound: Calls[]; all?: Calls[]; refusals?: InboundRefusal[] }
/** A place in a column of the graph. One with no name is where a link passes. */
interface Slot { name?: string; calls?: Calls }
/** through runs from left to right, and so against a call that is backward. */
interface Link { calls: Calls; backward: boolean; through: Slot[] }
interface Layout { columns: Slot[][]; links: Link[] }

type Column<T> = [title: string, cell: (row: T) => Child, classes?: string];

/** How the page stands with the server. */
type Contact = "connecting" | "live" | "stalled" | "offline" | "refused";

type Query = Record<string, string>;
type Tone = "good" | "warn" | "bad" | "info" | "plain";

type Props = import("preact").AllHTMLAttributes<any> & import("preact").SVGAttributes<any> & { [data: `data-${string}`]: string };
type Child = import("preact").ComponentChildren;

/** A page fetches what it needs, and returns how to draw that. */
type Page = (query: Query) => Promise<View>;
type View = (status: Status) => Child;
