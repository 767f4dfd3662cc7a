package store

import "github.com/steptable/steptable/internal/pg"

// routines are the statements that the migrations install as functions. After
// changing one, run: go test ./internal/store -run Routines -update
func routines() []*pg.Routine {
	all := []*pg.Routine{insertOne, insertMany, signalOne, signalMany}
	for _, s := range shapes {
		all = append(all, writeStatements[s].routine)
	}
	return all
}
