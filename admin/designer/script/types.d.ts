// The JSON of package internal/flow and of package flows, for the JSDoc in this folder.

type FieldType = "text" | "longtext" | "number" | "money" | "date" | "choice" | "yesno" | "user" | "group" | "file" | "rows";
type Kind = "approval" | "task" | "copy" | "condition" | "parallel" | "wait" | "table" | "automatic" | "call" | "other";

interface Value { key: string; label: string; type: FieldType; choices?: string[] }
interface Field extends Value { required?: boolean; help?: string; currency?: string; columns?: Field[] }
interface Person { kind: "user" | "group" | "manager" | "userIn" | "groupIn" | "userBy" | "groupBy"; value?: string; level?: number }
interface Rule { field: string; op: string; value?: string; as?: FieldType }
interface Action { handler?: string; inTx?: boolean; topic?: string; method?: string; url?: string; body?: string }
interface Column { cards?: Card[] }
interface Branch extends Column { id: string; name?: string; rules?: Rule[]; any?: boolean; expression?: string; otherwise?: boolean }

interface Card {
  id: string; kind: Kind; name?: string; note?: string;
  people?: Person[]; mode?: string; need?: number; self?: boolean; fields?: Field[];
  due?: string; remind?: string; escalateAfter?: string; escalateTo?: Person[];
  branches?: Branch[]; for?: string; until?: string; table?: string; result?: string;
  action?: Action; attempts?: number; undo?: Action; final?: boolean; deadline?: string; process?: string;
  element?: string; like?: string;
}

interface Flow extends Column { key: string; name: string; description?: string; prefix?: string; starters?: Person[]; form?: Field[]; locked?: string }
interface Grid { key: string; name: string; hitPolicy: string; inputs: Value[]; outputs: Value[]; rows: { cells: string[]; note?: string }[] }

/** A place between cards. */
interface Slot { column: Column; at: number }

interface Named { key: string; name: string }
interface Finding { at?: string; rows?: number[]; column?: number; message: string; warning?: boolean }
interface Entry { id: string; name?: string; detail?: string; group?: boolean }

interface Offer {
  steps: (Action & { title: string; sets?: Value[] })[];
  hosts: string[];
  tables: (Named & { inputs: Value[]; outputs: Value[]; draft?: boolean })[];
  processes: Named[];
  directory: boolean;
}

/** What the server says of a draft. */
interface Stored {
  revision: number; updated_by: string; version: number; unpublished: boolean; imported: boolean;
  review: { findings: Finding[]; offer: Offer; names: Entry[]; reserved: string[]; fields: Value[]; used_by: Named[] };
}

type Child = Node | string | false | null | undefined | 0 | Child[];
