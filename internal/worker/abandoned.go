package worker

// Abandoned counts the handlers that ignored their timeout and are still running.
func (w *Worker) Abandoned() int { return int(w.abandoned.Load()) }
