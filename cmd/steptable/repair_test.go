package main

import "testing"

func TestARepeatedSignalSucceedsAfterTheEnd(t *testing.T) {
	d := newDesk(t)
	drive := d.service("checkout", "pickup")
	d.want(0, "Started", "start", "checkout", "k")
	drive("k")
	send := []string{"signal", "k", "picked up", "--body", `"DHL"`, "--reason", "phoned", "--id"}
	d.want(0, "is now", append(send, "1")...)
	drive("k")

	d.want(0, "is now DONE", append(send, "1")...)
	d.want(exitFailure, "finished", append(send, "2")...)
}
