package feel

import (
	"cmp"
	"errors"
	"slices"

	"github.com/cockroachdb/apd/v3"
)

func numberLibrary() library {
	transcendental := func(f func(d, x *apd.Decimal) (apd.Condition, error)) func(*invocation) Value {
		return func(c *invocation) Value {
			c.Spend(powerCost)
			result := new(apd.Decimal)
			_, err := f(result, c.number(0))
			need(err == nil && result.Form == apd.Finite, c.args[0], "a number in its range")
			return result
		}
	}
	parity := func(odd bool) func(*invocation) Value {
		return func(c *invocation) Value {
			need(isInteger(c.number(0)), c.args[0], "an integer")
			return c.modulo(c.number(0), Int(2)).IsZero() != odd
		}
	}
	extreme := func(sign int) func(*invocation) Value {
		return func(c *invocation) Value {
			var best Value
			for i, item := range c.values() {
				order, ok := c.order(item, pick(i == 0, item, best))
				if need(ok, item, "a value that can be ordered"); i == 0 || order == sign {
					best = item
				}
			}
			return best
		}
	}
	return library{
		"decimal(n, scale)":          rounding(apd.RoundHalfEven),
		"floor(n, scale?)":           rounding(apd.RoundFloor),
		"ceiling(n, scale?)":         rounding(apd.RoundCeiling),
		"round up(n, scale?)":        rounding(apd.RoundUp),
		"round down(n, scale?)":      rounding(apd.RoundDown),
		"round half up(n, scale?)":   rounding(apd.RoundHalfUp),
		"round half down(n, scale?)": rounding(apd.RoundHalfDown),
		"sqrt(number)":               transcendental(decimal128.Sqrt),
		"log(number)":                transcendental(decimal128.Ln),
		"exp(number)":                transcendental(exp),
		"odd(number)":                parity(true),
		"even(number)":               parity(false),
		"modulo(dividend, divisor)":  func(c *invocation) Value { return c.modulo(c.number(0), c.number(1)) },
		"abs(n)": func(c *invocation) Value {
			if n, remake := length(c.args[0]); n != nil {
				return remake(new(apd.Decimal).Abs(n))
			}
			return new(apd.Decimal).Abs(c.number(0))
		},
		"min(list...)":     extreme(-1),
		"max(list...)":     extreme(1),
		"sum(list...)":     func(c *invocation) Value { return c.total("+", c.numbers()) },
		"product(list...)": func(c *invocation) Value { return c.total("*", c.numbers()) },
		"mean(list...)":    func(c *invocation) Value { return c.mean(c.numbers()) },
		"median(list...)": func(c *invocation) Value {
			sorted := c.sortedNumbers()
			if len(sorted) == 0 {
				return nil
			}
			return c.mean(sorted[(len(sorted)-1)/2 : len(sorted)/2+1])
		},
		"stddev(list...)": stddev,
		"mode(list...)":   mode,
	}
}

var (
	// guarded has the digits to spare that exp and power lose on the way.
	guarded = decimal128.WithPrecision(48)
	ln10, _ = ParseNumber("2.30258509299404568401799145468436420760110148862877297603")
)

// exp takes out whole powers of ten first, because the library's cost grows steeply with x.
func exp(d, x *apd.Decimal) (apd.Condition, error) {
	var tens, rest apd.Decimal
	steps := apd.MakeErrDecimal(guarded)
	steps.QuoInteger(&tens, x, ln10)
	steps.Sub(&rest, x, steps.Mul(&rest, &tens, ln10))
	scale, ok := whole(&tens)
	if steps.Err() != nil || !ok || max(scale, -scale) > 7000 {
		return apd.Overflow, errors.New("out of range")
	}
	steps.Exp(d, &rest)
	d.Exponent += int32(scale)
	condition, err := decimal128.Round(d, d)
	return condition, cmp.Or(steps.Err(), err)
}

func power(d, x, y *apd.Decimal) (apd.Condition, error) {
	if isInteger(y) || x.Sign() <= 0 {
		return decimal128.Pow(d, x, y)
	}
	var exponent apd.Decimal
	steps := apd.MakeErrDecimal(guarded)
	if steps.Mul(&exponent, y, steps.Ln(&exponent, x)); steps.Err() != nil {
		return steps.Flags, steps.Err()
	}
	return exp(d, &exponent)
}

func rounding(mode apd.Rounder) func(*invocation) Value {
	return func(c *invocation) Value {
		n, scale := c.number(0), int64(0)
		if c.given(1) {
			scale = c.integer(1)
		}
		need(-6111 <= scale && scale <= 6176, Int(scale), "a scale from -6111 to 6176")
		dropped := -scale - int64(n.Exponent)
		if dropped <= 0 {
			return n
		}
		c.Spend(4 + int(dropped)/bytesPerOperation)
		var unit, rest apd.BigInt
		unit.Exp(apd.NewBigInt(10), apd.NewBigInt(dropped), nil)
		result := &apd.Decimal{Negative: n.Negative, Exponent: int32(-scale)}
		result.Coeff.QuoRem(&n.Coeff, &unit, &rest)
		if rest.Sign() != 0 && mode.ShouldAddOne(&result.Coeff, n.Negative, rest.Lsh(&rest, 1).Cmp(&unit)) {
			result.Coeff.Add(&result.Coeff, apd.NewBigInt(1))
		}
		return result
	}
}

// modulo has the sign of the divisor.
func (c *invocation) modulo(x, y Number) Number {
	c.Spend(4 + int(max(x.Exponent-y.Exponent, y.Exponent-x.Exponent))/bytesPerOperation)
	rest := new(apd.Decimal)
	_, err := decimal128.Rem(rest, x, y)
	need(err == nil && rest.Form == apd.Finite, y, "a divisor that leaves at most 34 digits")
	if !rest.IsZero() && rest.Negative != y.Negative {
		return as[Number](c.calculate("+", rest, y))
	}
	return rest
}

func (c *invocation) numbers() []Number {
	var numbers []Number
	for _, item := range c.values() {
		numbers = append(numbers, as[Number](item))
	}
	return numbers
}

func (c *invocation) sortedNumbers() []Number {
	numbers := c.numbers()
	slices.SortFunc(numbers, func(a, b Number) int {
		c.Spend(1)
		return a.Cmp(b)
	})
	return numbers
}

// total is null for no numbers, as FEEL defines it.
func (c *invocation) total(operator string, numbers []Number) Value {
	if len(numbers) == 0 {
		return c.Null("the list is empty")
	}
	total := numbers[0]
	for _, n := range numbers[1:] {
		total = as[Number](c.calculate(operator, total, n))
	}
	return total
}

func (c *invocation) mean(numbers []Number) Value {
	return c.Arithmetic("/", c.total("+", numbers), Int(len(numbers)))
}

func stddev(c *invocation) Value {
	numbers := c.numbers()
	need(len(numbers) > 1, c.args[0], "two numbers or more")
	mean := c.mean(numbers)
	for i, n := range numbers {
		distance := c.Arithmetic("-", n, mean)
		numbers[i] = as[Number](c.Arithmetic("*", distance, distance))
	}
	return c.Call(builtins()["sqrt"], nil, List{c.Arithmetic("/", c.total("+", numbers), Int(len(numbers)-1))})
}

func mode(c *invocation) Value {
	numbers, modes, most := c.sortedNumbers(), List{}, 0
	for from, to := 0, 0; from < len(numbers); from = to {
		for to < len(numbers) && numbers[to].Cmp(numbers[from]) == 0 {
			to++
		}
		if to-from > most {
			modes, most = List{}, to-from
		}
		if to-from == most {
			modes = append(modes, numbers[from])
		}
	}
	return modes
}
