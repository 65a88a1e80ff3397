# Writes r_answers.json, which test_against_r.py reads. It needs the packages car and jsonlite.
#   Rscript tests/analysis/structure/write_r_answers.R > tests/analysis/structure/r_answers.json
suppressMessages(library(car))

# Every variable in `factors` is made a factor here, and a category in the tests.
frame_of <- function(data, factors) {
  frame <- get(data)
  frame[factors] <- lapply(frame[factors], function(x) factor(as.character(x)))
  frame
}

# `omitted` is a column that the model leaves out. Its weighted regression on the model is the alias matrix.
inflation <- function(data, factors, formula, family = "gaussian", weights = NULL, omitted = NULL) {
  frame <- frame_of(data, factors)
  frame$w <- if (is.null(weights)) 1 else frame[[weights]]
  fit <- function(contrasts) {
    options(contrasts = c(contrasts, "contr.poly"))
    model <- as.formula(formula)
    tight <- glm.control(1e-13, 200)
    switch(family,
      gaussian = lm(model, frame, weights = w),
      negative_binomial = MASS::glm.nb(model, frame, control = glm.control(1e-10, 200)),
      glm(model, switch(family, probit = binomial("probit"), gamma = Gamma("log"), family), frame, w, control = tight)
    )
  }
  gvif <- as.matrix(suppressMessages(vif(fit("contr.sum"))))[, 1]
  plain <- fit("contr.treatment")
  bias <- if (!is.null(omitted)) lm.wfit(model.matrix(plain), frame[[omitted]], plain$weights)$coefficients
  list(
    data = data, factors = I(factors), formula = formula, family = family, weights = weights,
    gvif = as.list(gvif), omitted = omitted, bias = as.list(bias)
  )
}

aliases <- function(data, factors, formula) {
  options(contrasts = c("contr.treatment", "contr.poly"))
  fit <- lm(as.formula(formula), frame_of(data, factors))
  complete <- unclass(alias(fit)$Complete)
  weights_of <- function(row) Filter(function(x) abs(x) > 1e-9, setNames(as.list(complete[row, ]), colnames(complete)))
  list(
    data = data, factors = I(factors), formula = formula, kept = names(which(!is.na(coef(fit)))),
    equations = sapply(rownames(complete), weights_of, simplify = FALSE)
  )
}

cat(jsonlite::toJSON(list(
  versions = list(R = as.character(getRversion()), car = as.character(packageVersion("car"))),
  inflation = list(
    inflation("Duncan", "type", "prestige ~ type * income + education"),
    inflation("Prestige", "type", "prestige ~ type * poly(income, 2) + women"),
    inflation("Moore", c("fcategory"), "conformity ~ fcategory * fscore"),
    inflation("Salaries", c("rank", "discipline", "sex"), "salary ~ rank * discipline * sex"),
    inflation("Salaries", c("rank", "discipline", "sex"), "salary ~ sex + discipline / rank"),
    inflation("mtcars", c("cyl", "am"), "mpg ~ cyl * am + wt + hp"),
    inflation("mtcars", "cyl", "mpg ~ cyl + wt + cyl:hp"),
    inflation("npk", c("block", "N", "P", "K"), "yield ~ block + (N + P + K)^2"),
    inflation("mtcars", "cyl", "mpg ~ cyl * wt + qsec", weights = "disp", omitted = "hp"),
    inflation("Mroz", c("wc", "hc"), "k618 ~ wc * hc + age + inc", "poisson", omitted = "lwg"),
    inflation("Ornstein", "nation", "interlocks ~ nation * log(assets)", "negative_binomial", omitted = "assets"),
    inflation("infert", "education", "case ~ education * age + spontaneous", "binomial", omitted = "parity"),
    inflation("infert", "education", "case ~ education + age + spontaneous", "probit", omitted = "parity"),
    inflation("mtcars", "cyl", "mpg ~ cyl + wt + qsec", "gamma", weights = "carb", omitted = "hp")
  ),
  aliases = list(
    aliases("npk", c("block", "N", "P", "K"), "yield ~ block + N * P * K"),
    aliases("mtcars", c("cyl", "gear"), "mpg ~ cyl * gear"),
    aliases("mtcars", c("cyl", "carb", "vs"), "mpg ~ cyl * carb + vs"),
    aliases("Ornstein", c("nation", "sector"), "interlocks ~ nation * sector + assets"),
    aliases("ChickWeight", c("Chick", "Diet"), "weight ~ Diet + Chick + Time")
  )
), auto_unbox = TRUE, digits = 10, null = "null", pretty = 1))
