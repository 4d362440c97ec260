//! Matrix products, thin and dense, and `einsum`.

use spelter::Settings;
use spelter_array::numpy as np;
use spelter_array::{Array, DType, s, with_settings};

use crate::{Outcome, check, check_close, counted, fails, list, noise};

fn random(seed: u64, shape: &[usize]) -> Array<'static> {
    Array::from_vec(noise(seed, shape.iter().product()), shape).unwrap()
}

/// One term for every value of every letter.
fn by_loops(subscripts: &str, operands: &[Array]) -> Vec<f64> {
    let (inputs, output) = subscripts.split_once("->").unwrap();
    let mut extents = [1; 26];
    let axis = |letter: u8| usize::from(letter - b'a');
    for (term, operand) in inputs.split(',').zip(operands) {
        term.bytes()
            .zip(operand.shape().unwrap())
            .for_each(|(letter, &n)| extents[axis(letter)] = n);
    }
    let elements: Vec<Vec<f64>> =
        operands.iter().map(|operand| operand.to_vec().unwrap()).collect();
    let terms: Vec<&str> = inputs.split(',').collect();
    let mut result = vec![0.0; output.bytes().map(|letter| extents[axis(letter)]).product()];
    let (used, mut index): (Vec<_>, _) = ((0..26).filter(|&at| extents[at] > 1).collect(), [0; 26]);
    for mut rest in 0..extents.iter().product::<usize>() {
        used.iter().for_each(|&at| (index[at], rest) = (rest % extents[at], rest / extents[at]));
        let flat =
            |term: &str| term.bytes().map(axis).fold(0, |flat, at| flat * extents[at] + index[at]);
        result[flat(output)] +=
            terms.iter().zip(&elements).map(|(term, own)| own[flat(term)]).product::<f64>();
    }
    result
}

#[test]
fn matrices_of_every_proportion() -> Outcome {
    let mut settings = Settings::default();
    settings.threads = 3;
    for (m, k, n) in [
        (3, 4, 2),
        (500, 8, 16),
        (16, 500, 8),
        (20, 30, 40),
        (150, 90, 100),
        (60, 100, 200),
        (20, 3000, 21),
    ] {
        let (a, b) = (random(1, &[m, k]), random(2, &[n, k]).t().array()?);
        let expected = by_loops("ik,kj->ij", &[a.clone(), b.clone()]);
        let found = with_settings(&settings, || np::matmul(&a, &b))?;
        assert_eq!(found.shape()?, [m, n]);
        check_close(&found.to_vec()?, &expected, 1e-12);
        let narrow = a.astype(DType::F32).at(s![..;-1]).matmul(b.astype(DType::F32)).at(s![..;-1]);
        check_close(&narrow.astype(DType::F64).to_vec()?, &expected, 1e-3);
    }
    Ok(())
}

#[test]
fn stacks_and_vectors() -> Outcome {
    for n in [3, 18] {
        let (a, b) = (random(3, &[2, 1, n, n + 1]), random(4, &[3, n + 1, n + 2]));
        let expected = by_loops("axik,bkj->abij", &[a.clone(), b.clone()]);
        check_close(&a.matmul(&b).to_vec()?, &expected, 1e-12);
        check_close(&np::dot(&a, &b)?.to_vec()?, &by_loops("axik,bkj->axibj", &[a, b]), 1e-12);
    }
    let (matrix, vector) = (counted(&[2, 3]), list(&[1i8, 10, 100]));
    check(matrix.matmul(&vector), &[2], &[210i64, 543]);
    check(vector.matmul(matrix.t()), &[2], &[210i64, 543]);
    check(vector.matmul(&vector), &[], &[10101i32 as i8]);
    check(np::dot(&list(&[true; 256]), &list(&[true; 256])), &[], &[true]);
    check(np::outer(&list(&[1, 2]), &vector), &[2, 3], &[1, 10, 100, 2, 20, 200]);
    check(counted(&[2, 0]).matmul(counted(&[0, 1])), &[2, 1], &[0i64, 0]);
    fails!(matrix.matmul(&matrix).array(), Value);
    fails!(matrix.matmul(2).array(), Value);
    Ok(())
}

#[test]
fn einsum_is_a_sum_over_letters() -> Outcome {
    let extent = |letter: u8| [2, 3, 17, 18, 19][usize::from(letter - b'a')];
    for subscripts in [
        "ab->ba",
        "bb->",
        "abb->ba",
        "ab,ab->a",
        "a,b->ba",
        "acd,aed->eac",
        "cad,dae->ec",
        "c,cd,de,e->",
        "ab,c,->c",
    ] {
        let terms = subscripts.split_once("->").unwrap().0.split(',');
        let operand =
            |(seed, term): (u64, &str)| random(seed, &term.bytes().map(extent).collect::<Vec<_>>());
        let operands: Vec<_> = (0..).zip(terms).map(operand).collect();
        check_close(
            &np::einsum(subscripts, &operands)?.to_vec()?,
            &by_loops(subscripts, &operands),
            1e-12,
        );
    }
    Ok(())
}

#[test]
fn einsum_infers_its_output_and_refuses_nonsense() {
    let pair = [counted(&[2, 3]), list(&[1, 10, 100])];
    check(np::einsum("ji", &pair[..1]), &[3, 2], &[0i64, 3, 1, 4, 2, 5]);
    check(np::einsum("...i, ...i", &pair), &[2], &[210i64, 543]);
    let diagonal = np::einsum_view("ii->i", &[2, 2]).unwrap().unwrap();
    check(counted(&[2, 2]).view(&diagonal), &[2], &[0i64, 3]);
    assert_eq!(np::einsum_view("ij->i", &[2, 2]).unwrap(), None);
    for wrong in
        ["ij", "ij,i", "ijk,j", "ij,j->k", "ij,j->ii", "ii,j", "i1,j", "...i,i->", "i.j,j", "iλ,j"]
    {
        fails!(np::einsum(wrong, &pair), Value);
    }
}

#[test]
fn a_one_hot_product_is_that_of_the_stored_matrix() -> Outcome {
    let labels =
        Array::from_vec((0..200).map(|row| row * 7 % 9 - 1).collect::<Vec<i64>>(), &[200, 1])?;
    for odd in [1.0, f64::INFINITY, f64::NAN] {
        let mut elements: Vec<f64> = (0..600).map(|at| f64::from(at % 13)).collect();
        (elements[0], elements[31]) = (odd, odd);
        let x = Array::from_vec(elements, &[200, 3])?;
        let members = || labels.equal(Array::iota(6).unwrap()).astype(spelter_array::DType::F64);
        let stored = Array::from_vec(members().to_vec::<f64>()?, &[200, 6])?;
        let sums = members().t().matmul(&x).array()?;
        assert!(spelter_array::explain(&[&sums])?.to_string().contains("scatter"));
        check(Ok(sums), &[6, 3], &stored.t().matmul(&x).to_vec::<f64>()?);
        check(x.t().matmul(members()), &[3, 6], &x.t().matmul(&stored).to_vec::<f64>()?);
    }
    Ok(())
}

/// The product, and how many bytes of dense products it took.
fn with_dense_bytes(
    make: impl FnOnce() -> spelter_array::Result<Array<'static>>,
) -> (Vec<f64>, u64) {
    spelter_array::replace_recording(Some(Vec::new()));
    let elements = make().and_then(|product| product.to_vec()).unwrap();
    let steps =
        spelter_array::replace_recording(None).into_iter().flatten().flat_map(|it| it.steps);
    (
        elements,
        steps
            .filter(|step| step.calls.iter().any(|it| it.name == "faer"))
            .map(|it| it.written)
            .sum(),
    )
}

#[test]
fn a_chain_is_multiplied_in_its_cheapest_order() -> Outcome {
    let (a, b, v) = (random(1, &[70, 40]), random(2, &[40, 90]), random(3, &[90]));
    let (found, bytes) = with_dense_bytes(|| np::matmul(&np::matmul(&a, &b)?, &v));
    check_close(&found, &by_loops("ij,jk,k->i", &[a.clone(), b.clone(), v.clone()]), 1e-12);
    assert_eq!(bytes, 0);

    let (found, bytes) = with_dense_bytes(|| np::dot(&v, &np::transpose(&np::dot(&a, &b)?, None)?));
    check_close(&found, &by_loops("k,ij,jk->i", &[v.clone(), a.clone(), b.clone()]), 1e-12);
    assert_eq!(bytes, 0);

    let c = random(4, &[90, 20]);
    let (found, bytes) = with_dense_bytes(|| {
        np::matmul(&np::matmul(&np::matmul(&a, &b)?, &c)?, &random(5, &[20, 1]))
    });
    check_close(&found, &by_loops("ij,jk,kl,lm->im", &[a, b, c, random(5, &[20, 1])]), 1e-11);
    assert_eq!(bytes, 0);
    Ok(())
}

#[test]
fn a_thin_chain_is_not_quadratic() -> Outcome {
    let (column, row) = (np::ones(&[1 << 20, 1], DType::I64)?, counted(&[1, 1 << 20]));
    let product = np::matmul(&np::matmul(&column, &row)?, &np::ones(&[1 << 20], DType::I64)?)?;
    assert_eq!(product.to_vec::<i64>()?, vec![(0..1i64 << 20).sum(); 1 << 20]);
    Ok(())
}

#[test]
fn a_product_that_is_wanted_again_is_computed_once() -> Outcome {
    let (x, v) = (random(1, &[500, 30]), random(2, &[30]));
    let gram = np::matmul(&np::transpose(&x, None)?, &x)?;
    let bytes = [(); 4].map(|()| with_dense_bytes(|| np::matmul(&gram, &v)).1);
    assert!(bytes[0] == 0 && bytes[1] > 0 && bytes[2..] == [0, 0], "{bytes:?}");
    Ok(())
}

#[test]
fn part_of_a_product_is_made_from_part_of_its_factors() -> Outcome {
    let (a, b) = (random(1, &[100, 40]), random(2, &[40, 80]));
    let whole = Array::from_vec(by_loops("ij,jk->ik", &[a.clone(), b.clone()]), &[100, 80])?;
    let mask = Array::from_vec((0..100).map(|row| row % 5 == 1).collect(), &[100])?;
    type Part<'p> = &'p dyn Fn(&Array<'static>) -> spelter_array::Result<Array<'static>>;
    let parts: [Part; 8] = [
        &|all| (all * 2.0 + &random(9, &[80])).array()?.at(s![..5]).array(),
        &|all| all.at(s![7]).array(),
        &|all| all.at(s![.., -3]).array(),
        &|all| all.at(s![5, 6]).array(),
        &|all| all.view(&spelter_array::View::whole(&[100, 80]).slice(0, 90, -3, 25)?),
        &|all| np::transpose(all, None)?.at(s![2..30, 10..]).array(),
        &|all| np::diagonal(all, -4, 0, 1),
        &|all| all.select(&mask),
    ];
    for part in parts {
        let (found, bytes) = with_dense_bytes(|| part(&np::matmul(&a, &b)?));
        check_close(&found, &part(&whole)?.to_vec()?, 1e-12);
        assert!(bytes <= 8 * found.len() as u64);
    }
    Ok(())
}
