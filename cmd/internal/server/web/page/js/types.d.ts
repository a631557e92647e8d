// The parts of the HTTP API's answers that the page reads. /api/v1/openapi.yaml describes them.

interface About { file: string; notes?: string[]; login: boolean }
interface Status {
  head: number; log: string; site: string; mode: string; version: string; role?: string; yielded?: string; staleSince?: string
}
interface Viewer extends Clock { user: string; allNamespaces: boolean; namespaces: string[] }
interface Clock { now: string; nowSource: string }
interface Site { name: string; state: string; summary: string; lastContact?: string; lag: number; folded: number; signed: number; mode?: string; version?: string }
interface Sites { hub: boolean; items: Site[] }
interface Cluster { site?: string; namespace: string; name: string; exists: boolean; deleting?: boolean; phase: string; unfinished: number }

interface Wait { reason: string; object: string; since: string; detail: string; evidence: number[] | null; next: string }
interface Advice { text: string; command?: boolean; run?: string }
interface JudgedWait extends Wait { advice?: Advice[]; op?: string; opUID?: string; needsPerson: boolean }
interface Trigger { text: string; writer?: string; op?: string; opUID?: string; time?: string; seq: number }
interface Ending { time: string; reason: string; message: string; seq: number; failures?: string[]; waited?: Wait }
interface Step { text: string; since: string; decision: number }
interface Heading {
  site?: string; namespace: string; name: string; uid: string; type: string; cluster: string;
  phase: string; progress: string; created: string; observed: boolean; paused?: boolean; deleting?: boolean; deleted: boolean;
  ending?: Ending; opsRollout?: string;
}
interface Target { namespace: string; clusterName: string; opName: string; batch: number; phase: string; message?: string }
interface Rollout {
  site?: string; namespace: string; name: string; uid: string; type: string; created: string; author?: string; id?: string; sites?: string[];
  deleted: boolean; phase: string; progress: string; counts: { failed: number }; needsPerson: boolean;
  waits: JudgedWait[]; ending?: Ending; targets?: Target[];
}
interface Item extends Heading {
  kind: "OpsRequest" | "Cluster" | "OpsRollout"; needsPerson: boolean; summary: string; verdict: string;
  waits: JudgedWait[]; steps: Step[]; cause?: string; trigger?: Trigger;
  risk: { components: { text: string }[]; deletedClaims: { text: string; seq: number }[] };
}
interface Answer extends Clock { items: Item[]; failed?: Heading[]; unknown: string[]; note?: string; sites?: Site[] }
interface Tail {
  source: "container" | "manager"; object: string; for?: string[]; container?: string; podGone?: boolean;
  time: string; expires: string; lines: string[]
}
interface Logs { items: Tail[]; note?: string }

interface Change { field: string; from: string; to: string }
interface Entry { seq: number; time: string; kind: string; object: string; text: string; changes?: Change[]; repeats?: number; until?: string; fold?: string }
interface Span { op: string; reason: string; object: string; from: string; until: string; ongoing: boolean }
interface Paged { earlier: boolean; more: boolean; through: number }
interface Timeline extends Paged, Clock { entries: Entry[]; waits: Span[] }

type Health = "ok" | "busy" | "fault" | "idle" | "gone";
interface Tick { seq: number; time: string; type: string; steps?: number }
interface State { object: string; uid: string; seq: number; time: string; text: string; health: Health; role?: string; leader?: boolean }
interface Lanes extends Paged { records: Tick[]; states: State[] }

interface Seen { seq: number; summary: string; object: { kind: string; name: string; event?: { role?: string } } }
interface Moment {
  seq: number; time: string; objects: Seen[];
  plan: { ops: { name: string; status: { phase?: string; progress?: string }; waits?: Wait[] }[]; waits: Wait[] };
  verdict?: { planner: number; otherPlanner: boolean; diff?: string };
}
interface LogRecord { seq: number; time: string; type: string }

interface AuditItem {
  kind: string; type: string; site: string; seq: number; time: string; namespace: string; cluster: string; name: string; uid: string;
  actor: string; skipped?: number; phase?: string; deleted?: boolean; ended?: string; cause?: string; claimedChangeRef?: string;
  notBefore?: string; automatic?: boolean; op?: string; approval?: AuditLink; commands?: AuditLink[];
  words: { who: string; what: string[]; notes: string[] };
}
interface AuditLink { seq: number; time: string; notBefore?: string; actor: string; verified: boolean }
interface Gap { site: string; seq: number; since?: string; until?: string; reason: string; words: string }
interface AuditPage { entries: AuditItem[]; unwatched: Gap[]; next?: string }
interface Verification { site: string; records: number; signed: number; fault?: { problem: string } }

/** The answer of each route under /api/v1. */
interface Routes {
  status: Status; viewer: Viewer; sites: Sites; clusters: { items: Cluster[] }; why: Answer; timeline: Timeline;
  opsrollouts: Clock & { items: Rollout[] };
  logs: Logs; lanes: Lanes; moment: Moment; audit: AuditPage; verify: Verification; [record: `records/${number}`]: LogRecord;
}

// The page's own types.

type Query = Record<string, string | number | boolean | string[] | null | undefined>;
type Child = Node | string | false | null | undefined | Child[];
type Attributes = Record<string, string | number | boolean | null | undefined>;
type Subject = { site?: string; namespace: string; cluster?: string; op?: string };
/** A time in milliseconds, beside the text that it was read from. */
type Timed<T> = T & { at: number };

/** What the page knows of the server. It is kept up to date. */
interface Source {
  about: About; status: Status; sites: Sites; viewer: Viewer;
  /** Why the engine may lag the cluster, and since when if that is known. */
  notReady?: { cause: string; since?: string };
}

/** A moment by both of the browser's clocks: one can be set back, and the other may stop while the machine sleeps. */
interface Instant { wall: number; steady: number }
/** When something was asked for, by the browser's clocks and by the server's. */
interface Reading { asked: Instant; serverTime: number }

/** What the filters ask for. An empty list fits all. */
interface Wanted {
  site?: string; namespace: string[]; cluster: string[]; type: string[]; phase: string[];
  name?: string; actor?: string; since?: string; until?: string; where?: string;
}

interface View {
  title: string;
  /** Head is always shown, and body once load has succeeded. */
  head: HTMLElement;
  body: HTMLElement;
  /** Takes in the address's parameters. Returns whether what is shown is now out of date. */
  show(params: URLSearchParams): boolean;
  /** Is called again and again while the source is live. */
  load(signal: AbortSignal): Promise<void>;
  /** Says that the last load left more to read at once. */
  unfinished?: boolean;
  /** Is the last answer of why that it read. */
  answer?: Answer;
  /** Shows what another view's answer says of its subject, until it has its own. Returns whether there was anything. */
  preview?(answer: Answer): boolean;
  close?(): void;
}
