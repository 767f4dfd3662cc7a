package diagram

import (
	"cmp"
	"slices"
)

// A slot is a shape's place in its level.
type slot struct {
	// rank counts the shapes on the longest way here, depth those on the longest way on.
	rank, depth int
	// x is the axis, which links enter and leave by.
	x float64
	// left, right and height are the room taken, labels included.
	left, right, height float64
	// header is the room above a frame's content.
	header float64
	// column is the first shape of the straight run that this one is in.
	column *shape
	// returns are the links that loop back to here.
	returns []*link
}

// markLoops flags the links that close a cycle, and returns the shapes so that
// every other link leads to an earlier one.
func markLoops(roots []*shape) []*shape {
	const open, closed = 1, 2
	state := map[*shape]int{}
	var order []*shape
	var visit func(s *shape)
	visit = func(s *shape) {
		state[s] = open
		for _, l := range s.out {
			if l.back = state[l.to] == open; l.back {
				l.to.returns = append(l.to.returns, l)
			} else if state[l.to] != closed {
				visit(l.to)
			}
		}
		state[s] = closed
		order = append(order, s)
	}
	for _, root := range roots {
		if state[root] != closed {
			visit(root)
		}
	}
	return order
}

// rank puts each shape below all that lead to it, and its links in order from
// left to right. It returns the number of ranks.
func (v *level) rank() int {
	order := markLoops(v.roots)
	for _, s := range order {
		for _, l := range s.out {
			if !l.back {
				s.depth = max(s.depth, l.to.depth+1)
			}
		}
		if s != v.fork {
			slices.SortStableFunc(s.out, leftToRight)
		}
	}
	last := 0
	for _, s := range slices.Backward(order) {
		for _, l := range s.out {
			if !l.back {
				l.to.rank = max(l.to.rank, s.rank+1)
			}
		}
		if !v.closes(s) {
			last = max(last, s.rank)
		}
	}
	if v.join != nil {
		last++
		v.join.rank = last
		for _, l := range v.join.out {
			last++
			l.to.rank = last
		}
	}
	return last + 1
}

// closes reports whether s is the level's join or the end after it.
func (v *level) closes(s *shape) bool {
	return v.join != nil && (s == v.join || len(v.join.out) > 0 && s == v.join.out[0].to)
}

// leftToRight keeps the longest way straight, and puts outermost the ways that
// soon end, so that those which rejoin need not cross them.
func leftToRight(a, b *link) int {
	class := func(l *link) int {
		class := 0
		if l.boundary != nil {
			class += 4
		}
		if l.back {
			class += 2
		}
		if l.Dashed {
			class++
		}
		return class
	}
	return cmp.Or(cmp.Compare(class(a), class(b)), cmp.Compare(b.to.depth, a.to.depth))
}

// straight is the link that carries on down the shape's axis, if any.
func (s *shape) straight() *link {
	if len(s.out) == 0 || s.out[0].back {
		return nil
	}
	return s.out[0]
}

// leavesSideways reports whether links may leave by the shape's right tip.
func (s *shape) leavesSideways() bool {
	return s.isGateway() && len(s.out) > 1 && s.node != nil
}
