// The admin API's replies, as far as the dashboard reads them, and the dashboard's own shapes.

interface Key { app: string; id: string }
interface Tally { inSync: number; behind: number; rejecting: number }

interface Status {
  node: string; version: string; startedAt: string; now: string;
  caller: { name?: string; mayOperate: boolean };
  notReady?: string;
  instances: number; services: number; endpoints: number; unserved: number; lapsed: number;
  emptySubsets: { service: string; subset: string; effect: string }[];
  proxies: Tally;
  selfPreservation: {
    enabled: boolean; on: boolean; fallen: number; total: number; held: number;
    holds: { reason: string; explanation: string; leases: number }[];
  };
  storeProblem?: string;
  configProblems: { file: string; line?: number; field?: string; message: string }[];
  policyDigest: string;
  cluster: { mode: "single" | "etcd" | "peer" | "mirror"; problem?: string; syncedAt?: string; members: Member[] };
  views: MigrationView[];
}

interface Member {
  name: string; url: string; foreign?: boolean; problem?: string; lastContact?: string;
  version?: string; policyDigest?: string; policyDiffers?: boolean; instances: number; proxies: Tally;
}

interface MigrationView {
  name: string; callers: number;
  services: { name: string; port?: number; state: string; problem?: string; sidecars: Tally }[] | null;
}

interface Service {
  name: string; health: "no-endpoints" | "degraded" | "healthy" | "empty";
  instances: number; up: number; drained: number; silent: number; endpoints: number;
  static?: boolean; zones: Record<string, number>;
}
interface Services { services: Service[]; total: number }
interface Placement { instance: Key; reason?: string; address?: string; zone?: string }
interface ServiceReport extends Service { verdict: string; policy: string; placements: Placement[]; watchers: Proxies }

interface Lease {
  intervalSeconds: number; durationSeconds: number; renewedSecondsAgo: number;
  secondsLeft?: number; silent?: boolean; held?: string;
}
interface Instance extends Key {
  hostName: string; address: string; zone?: string; services: string[];
  status: string; ownStatus: string; override?: string; overridden?: Cause; routed: boolean; reason?: string; suspect?: string;
  lease: Lease; registeredAt: string; registrant?: string; metadata?: Record<string, string>;
  homePageUrl?: string; statusPageUrl?: string; healthCheckUrl?: string;
}
interface Instances { instances: Instance[]; total: number; next?: string; lapsed?: Lapsed[] }
interface Lapsed extends Key, Cause { address: string; override: string; until: string }

type Outcome = "ok" | "warning" | "stop";
interface Explanation extends Key {
  verdict: string; outcome: Outcome; steps: { name: string; outcome: Outcome; text: string }[];
  instance: Instance | null; lapsed?: Lapsed; watchers: Proxies; events: RegistryEvent[];
}

interface MeshProxy {
  id: string; cluster: string; address: string; client: string; role: string; zone?: string; protocol: string;
  node: string; since: string; state: "in-sync" | "behind" | "rejecting" | "disconnected";
  rejection?: string; secondsAway?: number; sends?: "yes" | "standby" | "no" | "unknown";
}
interface Proxies extends Tally {
  proxies: MeshProxy[]; total: number; disconnected: number; unanswered: { node: string; reason: string }[];
}

interface Cause { at: string; source: string; by?: string; from?: string }
interface RegistryEvent extends Key, Cause { kind: string; status?: string; subject?: string; detail?: string }
interface Sample { at: string; heartbeatsPerSecond: number; evictions: number; ackSecondsP50?: number; ackSecondsP99?: number }
interface Samples { intervalSeconds: number; samples: Sample[] }

/** What each route that reads answers with. */
interface Replies {
  status: Status; history: Samples; services: Services; service: ServiceReport; instances: Instances;
  instance: Explanation; proxies: Proxies; events: { events: RegistryEvent[] };
}

type Query = Record<string, string>;
type Tone = "good" | "warn" | "bad" | "info" | "plain";

type Props = import("preact").AllHTMLAttributes<any> & import("preact").SVGAttributes<any>;
type Child = import("preact").ComponentChildren;

/** A page fetches what it needs, and returns how to draw that. */
type Page = (query: Query) => Promise<(status: Status) => Child>;
