// Package guide has only tests. They compile and run the code in the guides to
// patterns, testing and flow control, and check that those pages still show it.
package guide
