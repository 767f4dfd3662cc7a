package store

var IDMillis, IDTail = idMillis, idTail

func (w *Write) DropChange(entry int) { w.changes[entry] = nil }
